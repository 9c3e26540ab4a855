//! Compares what the two daemons serve over HTTP.

use std::collections::{BTreeMap, BTreeSet};

use fedsync_e2e::*;

use crate::{report::Report, version::Version};

const MANUAL: &str = "docs/metrics.md";

/// What daemons of one version have served.
#[derive(Default)]
pub struct Served {
    /// Each route's status code and, but for the metrics, its body.
    routes: BTreeMap<String, (u16, String)>,
    /// Each series with its labels, and each family with its type.
    series: BTreeSet<String>,
}

impl Served {
    /// Asks the daemon for every route that the released manual names.
    pub fn add(&mut self, released: &Version, daemon: &Daemon) {
        for route in documented(released, "/") {
            let Reply { code, mut text } = daemon.get(&route);
            if text.starts_with("# ") {
                let lines = text.lines().filter(|line| !line.starts_with("# HELP"));
                // A new version is expected to say so.
                let lines = lines.filter(|line| !line.starts_with("fedsync_build_info"));
                self.series
                    .extend(lines.map(|line| if line.starts_with('#') { line } else { series(line) }.to_owned()));
                self.series.extend(text.lines().filter(|line| !line.starts_with('#')).map(label_names));
                text.clear();
            }
            self.routes.insert(route, (code, text));
        }
    }
}

pub fn compare(released: &Version, old: &Served, new: &Served, report: &mut Report) {
    let changed = old.routes.iter().filter(|(route, reply)| new.routes.get(*route) != Some(reply));
    let problems = changed.map(|(route, reply)| format!("{route} gave {reply:?}, and gives {:?}", new.routes[route]));
    report.check(old.routes.len(), "routes answer as they did", problems.collect());

    let problems = old.series.difference(&new.series).map(|series| format!("gone: {series}"));
    report.check(old.series.len(), "series, types and sets of labels are still served", problems.collect());

    // The manual also has those that appear only once something has happened.
    let families = documented(released, "fedsync_");
    let is_served = |family: &&String| {
        let (name, labels) = family.trim_end_matches('}').split_once('{').unwrap_or((family, ""));
        let labels = labels.split(',').collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(",");
        ["", "_count"].iter().any(|suffix| new.series.contains(&format!("{name}{suffix} by {labels}")))
    };
    let problems = families.iter().filter(|family| !is_served(family)).map(|family| format!("never served: {family}"));
    report.check(families.len(), "metrics of the released manual are served with their labels", problems.collect());
}

/// The gauges that count sources and copies. They are the same once a new daemon has seen all that the last one saw.
pub fn census(daemon: &Daemon) -> BTreeSet<String> {
    let counts = |line: &&str| {
        let name = line.split('{').next().unwrap_or_default();
        ["_sources", "_copies", "_deletes", "_strays", "_rollouts", "_replicas", "_member_ready"]
            .iter()
            .any(|suffix| name.starts_with("fedsync_") && name.ends_with(suffix))
    };
    daemon.metrics().text.lines().filter(counts).map(String::from).collect()
}

/// The first cells of the manual's tables that start with `prefix`.
fn documented(released: &Version, prefix: &str) -> Vec<String> {
    let page = released.read(MANUAL);
    let cells = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    cells.filter(|cell| cell.starts_with(prefix)).map(String::from).collect()
}

fn series(line: &str) -> &str {
    line.rsplit_once(' ').map_or(line, |(series, _)| series)
}

/// Such as `fedsync_strays by member`.
fn label_names(line: &str) -> String {
    let name = line.split(['{', ' ']).next().unwrap_or_default();
    let samples = Metrics { text: line.into() }.samples(name, &[]);
    let labels: Vec<&str> = samples.iter().flat_map(|sample| sample.labels.keys()).map(String::as_str).collect();
    format!("{name} by {}", labels.join(","))
}
