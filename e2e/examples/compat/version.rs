//! One version of fedsync: a binary, and the checkout that it was built from.

use std::path::{Path, PathBuf};
use std::process::Command;

use fedsync_e2e::*;

pub struct Version {
    binary: PathBuf,
    tree: PathBuf,
}

impl Version {
    pub fn released(dir: &Path) -> Self {
        let dir = std::path::absolute(dir).expect("a path");
        let released = Self { binary: dir.join("fedsync"), tree: dir.join("tree") };
        let own = run(released.command().arg("crds")).ok() == released.read("config/crds.yaml");
        assert!(own, "the binary in {} was not built from the checkout beside it; delete both", dir.display());
        released
    }

    pub fn current() -> Self {
        Self { binary: fedsync_binary(), tree: Path::new(env!("CARGO_MANIFEST_DIR")).join("..") }
    }

    pub fn command(&self) -> Command {
        process::isolated(&self.binary)
    }

    pub fn crds(&self) -> Vec<Value> {
        yaml_documents(&run(self.command().arg("crds")).ok())
    }

    pub fn path(&self, file: &str) -> String {
        self.tree.join(file).to_string_lossy().into_owned()
    }

    pub fn read(&self, file: &str) -> String {
        let path = self.path(file);
        std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
    }

    /// The files in `dir` whose names end in `suffix`, sorted, for [`Self::read`].
    pub fn files(&self, dir: &str, suffix: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.tree.join(dir)).unwrap_or_else(|error| panic!("{dir}: {error}"));
        let names = entries.flatten().map(|entry| format!("{dir}/{}", entry.file_name().to_string_lossy()));
        let mut files: Vec<String> = names.filter(|name| name.ends_with(suffix)).collect();
        files.sort();
        files
    }

    /// The YAML examples of the manual, each with the name of its page.
    pub fn manual_examples(&self) -> Vec<(String, String)> {
        let mut examples = Vec::new();
        for page in self.files("docs", ".md").into_iter().chain(["README.md".into()]) {
            let content = self.read(&page);
            let blocks = content.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("yaml\n"));
            examples.extend(blocks.map(|block| (page.clone(), block.to_owned())));
        }
        examples
    }
}

/// Writes a file that lasts as long as this process, and returns its path.
pub fn scratch_file(content: &str) -> String {
    let path = process::scratch_dir("compat").join("file.yaml");
    process::write_atomically(&path, content.as_bytes());
    path.to_string_lossy().into_owned()
}
