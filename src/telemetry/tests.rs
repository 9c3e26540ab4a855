use std::time::Duration;

use jiff::Timestamp;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

use super::*;
use crate::api::{Reason, State};

fn value(metrics: &Metrics, series: &str) -> Option<f64> {
    metrics.encode().lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
}

fn blocked(rows: &[(u32, i64)]) -> MemberGauges {
    let row = |&(copies, since): &(u32, i64)| (Reason::QuotaExceeded, copies, Timestamp::from_second(since).unwrap());
    MemberGauges { blocked: rows.iter().map(row).collect(), ..MemberGauges::default() }
}

#[test]
fn counters_start_at_zero() {
    let metrics = Metrics::new();
    let member = metrics.member("eu");
    let series = r#"fedsync_retries_total{member="eu",reason="Forbidden",trigger="signal"}"#;
    assert_eq!(value(&metrics, series), Some(0.0));
    member.retry(Reason::Forbidden, "signal");
    assert_eq!(value(&metrics, series), Some(1.0));
}

#[test]
fn blockers_of_one_reason_add_up_and_leave_no_time_behind() {
    let metrics = Metrics::new();
    let member = metrics.member("eu");
    let read = || {
        let labels = r#"{class="recoverable",member="eu",reason="QuotaExceeded"}"#;
        ["copies", "since_timestamp_seconds"].map(|name| value(&metrics, &format!("fedsync_blocked_{name}{labels}")))
    };
    member.set(&blocked(&[(2, 500), (3, 400)]));
    assert_eq!(read(), [Some(5.0), Some(400.0)]);
    member.set(&blocked(&[]));
    assert_eq!(read(), [Some(0.0), None]);
}

#[test]
fn a_members_series_go_with_its_last_handle() {
    let metrics = Metrics::new();
    let (old, new, _other) = (metrics.member("eu"), metrics.member("eu"), metrics.member("us"));
    new.set(&blocked(&[(1, 1)]));
    new.recovered(Reason::Conflict, Duration::from_secs(1));
    drop(old);
    assert_eq!(value(&metrics, r#"fedsync_member_ready{member="eu"}"#), Some(0.0));
    drop(new);
    let text = metrics.encode();
    assert!(!text.contains(r#"member="eu""#) && text.contains(r#"member="us""#), "{text}");
}

#[test]
fn source_counts_replace_the_earlier_ones() {
    let metrics = Metrics::new();
    let read = |kind| value(&metrics, &format!(r#"fedsync_sources{{kind="{kind}",state="Failed"}}"#));
    metrics.set_sources(&[("WebApp", State::Failed, 2), ("FederatedResource", State::Failed, 1)]);
    assert_eq!([read("WebApp"), read("FederatedResource")], [Some(2.0), Some(1.0)]);
    metrics.set_sources(&[]);
    assert_eq!([read("WebApp"), read("FederatedResource")], [None, Some(0.0)]);
}

#[test]
fn a_log_event_is_one_line_and_json_keeps_its_meaning() {
    assert_eq!(logs::one_line("a\nINFO \u{1b}[2J é\n"), "a\\u000aINFO \\u001b[2J é\n");
    let text = "\u{9b}31m\u{202e}\u{7f}";
    let line = logs::one_line(&serde_json::to_string(text).unwrap());
    assert!(line.is_ascii());
    assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
}

#[tokio::test]
async fn readiness_follows_the_flag_and_liveness_does_not() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let ready = watch::Sender::new(false);
    let load = Load { runtimes: Vec::new(), budget: Default::default() };
    tokio::spawn(serve(listener, Metrics::new(), load, ready.subscribe()));
    let get = async |path: &str| {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        reply
    };
    assert!(get("/healthz").await.starts_with("HTTP/1.0 200"));
    assert!(get("/readyz").await.starts_with("HTTP/1.0 503"));
    ready.send_replace(true);
    assert!(get("/readyz").await.starts_with("HTTP/1.0 200"));
    assert!(get("/metrics").await.contains("\nfedsync_leader 0\n"));
}

#[test]
fn the_manual_lists_every_series_with_its_labels_and_no_other() {
    let page = include_str!("../../docs/reference/metrics.md");
    let rows = page.split_once("## Writes and retries").unwrap().1.lines();
    let listed = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next()).map(String::from);
    let families = families::Families::new();
    let ours = families.all.iter().flat_map(|family| family.desc()).filter(|it| it.fq_name.starts_with("fedsync_"));
    let served = ours.map(|it| format!("{}{{{}}}", it.fq_name, it.variable_labels.join(",")).replace("{}", ""));
    assert_eq!(std::collections::BTreeSet::from_iter(listed), served.collect());
}
