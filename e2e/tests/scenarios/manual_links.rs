//! Every link of the manual leads somewhere, and every page can be found.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fedsync_e2e::manual::{Page, files_below, pages, root};

/// The links that leave the checkout. Tests have no network, so open one before you add it here.
const ELSEWHERE: [&str; 2] = ["https://cel.dev", "https://github.com/kubernetes/kubernetes/issues/77988"];

/// The file that `link` names from within the directory `base`, or what is wrong with it.
fn follow(base: &Path, own: &str, link: &str) -> Result<PathBuf, &'static str> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { root().join(own) } else { base.join(file) };
    let target = target.canonicalize().map_err(|_| "there is no such file")?;
    match anchor.is_empty() || Page::read(&target.to_string_lossy()).anchors.contains(anchor) {
        true => Ok(target),
        false => Err("there is no such heading"),
    }
}

fn targets(page: &Page) -> impl Iterator<Item = (&String, Result<PathBuf, &'static str>)> {
    let base = root().join(&page.path).with_file_name("");
    let links = page.links.iter().filter(|link| !ELSEWHERE.contains(&link.as_str()));
    links.map(move |link| (link, follow(&base, &page.path, link)))
}

fn dead_links(page: &Page) -> Vec<String> {
    targets(page).filter_map(|(link, target)| Some(format!("{}: {link}: {}", page.path, target.err()?))).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let sample = Page::parse("docs/new.md", "[a](runbook.md#fedsyncnoleader) [b](runbook.md#none) ![c](none.png)");
    assert_eq!(dead_links(&sample).len(), 2);

    let dead: Vec<String> = pages().iter().flat_map(dead_links).collect();
    assert!(dead.is_empty(), "{}", dead.join("\n"));
}

#[test]
fn the_index_leads_to_every_page() {
    let index = Page::read("docs/README.md");
    let listed: BTreeSet<PathBuf> = targets(&index).filter_map(|(_, target)| target.ok()).collect();
    let is_listed = |path: &String| *path == index.path || listed.contains(&root().join(path).canonicalize().unwrap());
    let pages = pages().into_iter().map(|page| page.path);
    let missing: Vec<String> = pages.filter(|path| path.starts_with("docs/") && !is_listed(path)).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn every_page_that_the_code_the_charts_and_the_samples_name_exists() {
    let is_part_of_link = |it: char| it.is_alphanumeric() || "/-.#".contains(it);
    let mut named = Vec::new();
    for file in ["src", "charts", "config", "scripts"].iter().flat_map(|dir| files_below(&root().join(dir))) {
        let text = std::fs::read_to_string(&file).unwrap();
        let words = text.split(|it| !is_part_of_link(it)).map(|word| word.trim_end_matches('.'));
        for link in words.filter(|word| word.starts_with("docs/") && word.contains(".md")) {
            named.push((format!("{}: {link}", file.display()), follow(root(), "", link).err()));
        }
    }
    assert!(named.len() > 20);
    named.retain(|(_, fault)| fault.is_some());
    assert!(named.is_empty(), "{named:#?}");
}
