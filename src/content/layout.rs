//! Tells what lies at an entry's `path`: a chart, or manifests.

use super::archive::{Files, refused};
use crate::{model::Failure, source::unavailable};

const CHART: &str = "Chart.yaml";
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(super) enum Layout {
    /// By their paths within the chart.
    Chart(Files),
    /// By their paths within the archive.
    Manifests(Files),
}

/// `files` are those at or below `path`.
pub(super) fn layout(Files(mut files): Files, path: &str) -> Result<Layout, Failure> {
    let (top, place) =
        if path.is_empty() { (String::new(), "the archive".into()) } else { (format!("{path}/"), format!("{path:?}")) };
    let is_hidden =
        |name: &str| name.strip_prefix(&top).is_some_and(|rest| rest.split('/').any(|it| it.starts_with('.')));
    let shown = || files.keys().filter(|name| !is_hidden(name));
    let chart = shown().filter_map(|name| name.strip_suffix(CHART)).filter(|it| it.is_empty() || it.ends_with('/'));
    if let Some(folder) = chart.min_by_key(|folder| folder.len()).map(String::from) {
        let is_alone = folder.get(top.len()..).is_some_and(|rest| rest.matches('/').count() <= 1)
            && shown().all(|name| name.starts_with(&folder) || !(is_manifest(name) || name.ends_with(".tgz")));
        if !is_alone {
            return Err(refused(
                &folder,
                "is a chart among other files; give it an entry of its own, with that `path`",
            ));
        }
        // macOS's tar adds a `._NAME` for each file that has attributes.
        let own = files.into_iter().filter(|(name, _)| !base_name(name).starts_with("._"));
        let own = own.filter_map(|(name, content)| Some((name.strip_prefix(&folder)?.to_owned(), content)));
        return Ok(Layout::Chart(Files(own.collect())));
    }
    if let Some(name) = shown().find(|name| KUSTOMIZATIONS.contains(&base_name(name))) {
        return Err(refused(
            name,
            "needs kustomize, which fedsync does not run; pipe `kubectl kustomize` into `fedsync pack`",
        ));
    }
    let is_absent = files.is_empty() && !path.is_empty();
    files.retain(|name, _| is_manifest(name) && !is_hidden(name));
    match files.is_empty() {
        true if is_absent => Err(unavailable(format!("the archive has no path {place}"))),
        true => Err(unavailable(format!("{place} holds no Chart.yaml, and no .yaml, .yml or .json file"))),
        false => Ok(Layout::Manifests(Files(files))),
    }
}

pub fn is_manifest(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

pub(super) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
