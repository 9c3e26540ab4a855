//! Holds the shape of the code: which module may import which, that no files import each other, and that a type's
//! methods stand in its own file.
//!
//! An import leads to the file that defines the name, so a re-export hides no circle and makes none.
//! The imports of test code are left out.

mod imports;

use std::{collections::BTreeSet, path::Path};

use imports::{Graph, graph};
use regex::Regex;

/// Each imports only those before it.
const LAYERS: [&str; 21] = [
    "api",
    "model",
    "config",
    "definition",
    "recovery",
    "render",
    "fields",
    "source",
    "rules",
    "protocol",
    "plan",
    "view",
    "runtime",
    "telemetry",
    "content",
    "member",
    "agent",
    "host",
    "daemon",
    "ui",
    "cli",
];

/// The files under `src`, each with its path from there.
fn files(root: &Path, folder: &Path) -> Vec<(String, String)> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: std::path::PathBuf| match path.extension() {
        None if path.is_dir() => files(root, &path),
        Some(extension) if extension == "rs" => {
            let name = path.strip_prefix(root).unwrap().to_str().unwrap().replace('\\', "/");
            vec![(name, std::fs::read_to_string(&path).unwrap())]
        }
        _ => Vec::new(),
    };
    paths.flat_map(read).collect()
}

fn upward_imports(graph: &Graph) -> Vec<String> {
    let layer = |file: &str| {
        let module = file.split(['/', '.']).next().unwrap();
        LAYERS.iter().position(|layer| *layer == module).unwrap_or_else(|| panic!("give {module} a place in LAYERS"))
    };
    let edges = graph.iter().flat_map(|(file, imported)| imported.iter().map(move |other| (file, other)));
    edges.filter(|(file, other)| layer(other) > layer(file)).map(|(file, other)| format!("{file} -> {other}")).collect()
}

/// The shortest circle through each file that is in one, unless it was found through another.
fn circles(graph: &Graph) -> Vec<String> {
    let mut found: Vec<Vec<&str>> = Vec::new();
    for start in graph.keys() {
        let (mut trails, mut seen) = (std::collections::VecDeque::from([vec![start.as_str()]]), BTreeSet::new());
        while let Some(trail) = trails.pop_front().filter(|_| found.iter().all(|it| !it.contains(&start.as_str()))) {
            let imported = &graph[*trail.last().unwrap()];
            if imported.contains(start) {
                found.push([&trail[..], &[start]].concat());
            }
            trails.extend(imported.iter().filter(|next| seen.insert(*next)).map(|next| [&trail[..], &[next]].concat()));
        }
    }
    found.iter().map(|circle| circle.join(" -> ")).collect()
}

#[test]
fn modules_import_only_earlier_layers_and_no_files_import_each_other() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let graph = graph(&files(&root, &root));
    assert!(graph["cli/preview/draft.rs"].contains("source/plain.rs"), "imports are no longer found");
    let faults = [upward_imports(&graph), circles(&graph)].concat();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_circle_or_an_upward_import_is_found_however_it_is_written() {
    let faults = |one: &str, parent: &str| {
        let files = [
            ("lib.rs", "mod host; mod plan; #[cfg(test)] mod sim;"),
            ("sim/mod.rs", "use crate::host::Host;"),
            ("host/mod.rs", "pub struct Host;"),
            ("plan/mod.rs", &format!("mod one; mod two; pub use one::One; pub use two::*; pub struct Own; {parent}")),
            ("plan/one.rs", &format!("pub struct One; pub fn first() {{}} {one}")),
            ("plan/two.rs", "use super::One; pub struct Two(One);"),
        ];
        let graph = graph(&files.map(|(name, text)| (name.to_owned(), text.to_owned())));
        [upward_imports(&graph), circles(&graph)].concat().join(", ")
    };
    let (siblings, family) = ("plan/one.rs -> plan/two.rs -> plan/one.rs", "plan/mod.rs -> plan/one.rs -> plan/mod.rs");
    for (one, parent, expected) in [
        ("", "", ""),
        ("use super::two::Two;", "", siblings),
        ("use crate::{plan::{self, Two as Other}};", "", siblings),
        ("fn f() -> crate::plan::Two {}", "", siblings),
        ("use crate::plan; fn f(_: plan::Two) {}", "", siblings),
        ("use super::*; fn f(_: Two) {}", "", siblings),
        ("fn f() { use super::Two; }", "", siblings),
        ("use super::Own;", "", ""),
        ("use super::Own;", "fn f() { one::first() }", family),
        ("use super::Own;", "fn f(_: One) {}", family),
        ("use crate::host::Host;", "", "plan/one.rs -> host/mod.rs"),
        ("// crate::host::Host\nconst A: [&str; 2] = [\"super::Two\", r#\"\"super::Two\"#];", "", ""),
        ("#[cfg(test)] mod tests { use super::super::Two; } #[cfg(test)] use crate::host::Host;", "", ""),
    ] {
        assert_eq!(faults(one, parent), expected, "{one} with {parent}");
    }
}

/// The types that the file gives methods, and does not define.
fn foreign_impls(text: &str) -> Vec<&str> {
    let inherent = Regex::new(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{").unwrap();
    let is_defined = |name: &str| Regex::new(&format!(r"\b(struct|enum) {name}\b")).unwrap().is_match(text);
    inherent.captures_iter(text).map(|found| found.extract::<1>().1[0]).filter(|name| !is_defined(name)).collect()
}

#[test]
fn a_types_methods_stand_in_the_file_that_defines_it() {
    assert_eq!(foreign_impls("struct Own;\nimpl Own {}\nimpl<'a> Other<'a> {}\nimpl Trait for Third {}"), ["Other"]);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (file, text) in files(&root, &root) {
        assert_eq!(foreign_impls(&text), [""; 0], "{file}");
    }
}
