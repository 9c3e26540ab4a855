//! What the web page moves and how soon it shows a change, with 10,000 sources in 1,000 stand-in members.

use std::time::{Duration, Instant};

use fedsync_e2e::*;

use crate::{fleet::*, results::Results, thousand::ready_fleet};

const MEMBERS: usize = 1000;
const SOURCES: usize = 10_000;
/// Of ten members each.
const GROUPS: usize = 100;
/// These are on every member, and Failed there, so that the first view has the fullest grid that it can have.
const WIDE: usize = 40;

pub fn run(results: &mut Results) {
    let (s, _stand_ins, daemon) = ready_fleet(MEMBERS, GROUPS, json!({}));
    in_parallel(SOURCES, |n| {
        let selector = if n < WIDE { json!({}) } else { json!({"matchLabels": {"group": (n % GROUPS).to_string()}}) };
        let (name, value) = (format!("source-{n}"), if n < WIDE { "${cluster.labels.none}" } else { "" });
        let spec = json!({"expand": n < WIDE, "resources": [config_map(&name, value)], "placement": {"clusterSelector": selector}});
        s.host.create(manifest("fedsync.io/v1alpha1", "FederatedResource", &name, json!({"spec": spec})));
    });
    let sources = |state| daemon.metric("fedsync_sources", &[("state", state)]) as usize;
    until(Instant::now(), "the statuses", || {
        std::thread::sleep(Duration::from_secs(5));
        (sources("Failed"), sources("Synced")) == (WIDE, SOURCES - WIDE)
    });
    quiet(&s, Duration::from_secs(3));

    let (started, ui) = (Instant::now(), Ui::start(s.as_admin(fedsync()), &[]));
    let headline = format!("{WIDE} of {SOURCES} sources are held back");
    results.note(
        "until the page has read them",
        until(started, "the page", || ui.get("").text.contains(&headline)),
        "s",
    );
    let kilobytes = |view: &str| {
        let reply = ui.get(view);
        assert!(reply.is_ok(), "{view}: {}", reply.text);
        reply.text.len() as f64 / 1e3
    };
    let first: f64 = ["", "page.css", "page.js", "icon.svg"].map(kilobytes).iter().sum();
    results.at_most("the page's first view, 10,000 sources and 1,000 members", first, 300.0, "KB");
    assert_contains(&ui.get("?q=source-9999").text, "/source-9999");
    results.note("a search for one of them", kilobytes("?q=source-9999"), "KB");
    results.note("a source on 1,000 members", kilobytes(&format!("source?name=fr/{}/source-0", s.id)), "KB");

    let delay = |n: usize| {
        let (source, version) = (Source::new(&s.host, "FederatedResource", "source-9999"), format!("version-{n}"));
        source.annotate("fedsync.io/version", &version);
        source.wait(|it| it["status"]["version"] == *version);
        until(Instant::now(), "the view", || ui.get("?q=source-9999").text.contains(&version))
    };
    results.note("from a status to the view that has it, median", median((0..9).map(delay).collect()) * 1e3, "ms");
    results.note("memory of `fedsync ui`", resident_mib(ui.pid()), "MiB");
}
