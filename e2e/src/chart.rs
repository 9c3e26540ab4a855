//! Charts and archives for scenarios.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::{Compression, write::GzEncoder};

use crate::process::scratch_dir;
use crate::{Program, run};

/// A chart's directory.
pub struct Chart {
    /// Where it is.
    pub dir: PathBuf,
}

impl Chart {
    /// One with only a `Chart.yaml` for version 1.0.0, and this template.
    pub fn new(name: &str, template: &str) -> Self {
        let chart = Self { dir: scratch_dir("chart").join(name) };
        chart.write("Chart.yaml", &format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"));
        chart.write("templates/all.yaml", template);
        chart
    }

    /// A copy of `e2e/charts/shop`. With a `group` it has a CRD of that group, and else none.
    pub fn shop(group: Option<&str>) -> Self {
        let chart = Self { dir: scratch_dir("chart").join("shop") };
        run(Command::new("cp")
            .arg("-R")
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("charts/shop"))
            .arg(&chart.dir))
        .ok();
        match group {
            Some(group) => ["crds/widget.yaml", "values.yaml"]
                .iter()
                .for_each(|file| chart.replace(file, "shop.example.com", group)),
            None => fs::remove_dir_all(chart.dir.join("crds")).expect("the chart has CRDs"),
        }
        chart
    }

    /// Sets a file.
    pub fn write(&self, file: &str, content: &str) {
        let path = self.dir.join(file);
        fs::create_dir_all(path.parent().unwrap_or(&self.dir))
            .and_then(|()| fs::write(path, content))
            .expect("a chart's file");
    }

    /// Replaces a text that the file must have.
    #[track_caller]
    pub fn replace(&self, file: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.dir.join(file)).expect("a chart's file");
        assert!(text.contains(old), "{file} lacks {old:?}");
        self.write(file, &text.replace(old, new));
    }

    /// The `.tgz` that `helm package` makes of it.
    pub fn package(&self) -> PathBuf {
        self.package_into(&scratch_dir("package"))
    }

    pub(crate) fn package_into(&self, dir: &Path) -> PathBuf {
        let said = run(Program::Helm4.command().arg("package").arg(&self.dir).arg("--destination").arg(dir)).ok();
        said.trim().rsplit(": ").next().unwrap_or_default().into()
    }
}

/// A `.tar.gz` of these files. Their names go in as they are, however bad.
pub fn tar_gz(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).expect("memory takes any write");
    }
    archive.into_inner().and_then(GzEncoder::finish).expect("memory takes any write")
}
