//! The config file changes while fedsync runs.

use std::{fs, net::TcpListener, os::unix::fs::symlink};

use fedsync_e2e::*;

const RELOADED: &str = "fedsync_config_last_reload_successful";

fn settings(value: &str) -> Value {
    json!({"resources": [config_map("settings", value)]})
}

fn open_sockets(daemon: &Daemon) -> usize {
    let entries = fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap().flatten();
    entries
        .filter_map(|entry| fs::read_link(entry.path()).ok())
        .filter(|target| target.to_string_lossy().starts_with("socket:"))
        .count()
}

#[test]
fn a_member_joins_and_leaves_and_keeps_its_copies() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    s.unregister("b");
    let daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_synced();

    s.register("b");
    web.wait_state("b", "Synced");
    let uid = b.uid("ConfigMap", "settings");

    s.unregister("b");
    web.wait(|source| member_status(source, "b").is_null());
    eventually("b's series to go", || !daemon.metrics().text.contains("member=\"b\""));
    eventually("b's connections to close", || b.proxy.open_connections() == 0);
    s.barrier();
    assert_eq!(b.uid("ConfigMap", "settings"), uid);

    s.register("b");
    web.wait_state("b", "Synced");
    assert_eq!((a.proxy.writes().len(), b.proxy.writes().len()), (1, 1));
}

#[test]
fn a_swapped_symlink_is_followed_as_in_a_mounted_config_map() {
    let s = Scenario::new(&["a"]);
    let mount = |tier: &str| {
        let mut config = s.config();
        config["clusters"][0]["labels"] = json!({"tier": tier});
        fs::create_dir(s.dir.join(tier)).unwrap();
        fs::write(s.dir.join(tier).join("config.yaml"), config.to_string()).unwrap();
        symlink(tier, s.dir.join("..next")).unwrap();
        fs::rename(s.dir.join("..next"), s.dir.join("..data")).unwrap();
    };
    mount("test");
    fs::remove_file(s.config_path()).unwrap();
    symlink("..data/config.yaml", s.config_path()).unwrap();
    let _daemon = s.start();
    let placement = json!({"clusterSelector": {"matchLabels": {"tier": "prod"}}});
    let web = s.federate("web", merged(settings("v1"), json!({"placement": placement})));
    web.wait_condition("Synced", "NoClusters");

    mount("prod");
    web.wait_state("a", "Synced");
}

#[test]
fn a_bad_file_keeps_the_last_good_config() {
    let s = Scenario::new(&["a"]);
    let daemon = s.start();
    let web = s.federate("web", settings("v1"));
    for (content, message) in [
        (Some("clusters: []\nretyr: {}"), "config.yaml:2: retyr: unknown key"),
        (Some(""), "the file is empty"),
        (Some("retry: {}"), "no clusters are listed"),
        (Some("federation: other\nclusters: []"), "federation: cannot change"),
        (None, "cannot read"),
    ] {
        match content {
            Some(content) => drop(s.write_file("config.yaml", content.as_bytes())),
            None => fs::remove_file(s.config_path()).unwrap(),
        }
        daemon.wait_log(message);
        assert_eq!(daemon.metric(RELOADED, &[]), 0.0);
        web.edit(settings(message));
        s.member("a").wait_field("ConfigMap", "settings", "/data/value", json!(message));
    }

    s.edit_config(|_| {});
    daemon.wait_metric(RELOADED, &[], 1.0);
    assert_eq!(daemon.logs().matches("keeping the last good config").count(), 5);
    assert!(!daemon.logs().contains("member left"));
}

#[test]
fn sighup_and_new_tuning_disturb_no_member() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let daemon = s.start();
    s.federate("web", settings("v1")).wait_synced();
    s.barrier();
    a.proxy.clear_log();

    daemon.reload();
    daemon.wait_log("reloaded the config");
    s.configure_member("a", json!({"qps": 50, "labels": {"tier": "prod"}}));
    s.host.wait_field("MemberCluster", "a", "/status/labels/tier", json!("prod"));
    s.barrier();

    assert_eq!(a.proxy.matching(|request| request.is_watch() || request.is_write()), []);
}

#[test]
fn a_suspended_member_is_not_written_to_until_it_is_resumed() {
    let s = Scenario::new(&["a", "b"]);
    let b = s.member("b");
    let _daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_synced();

    s.configure_member("b", json!({"suspend": true}));
    s.host.wait_field("MemberCluster", "b", "/status/suspended", json!(true));
    b.proxy.clear_log();
    web.edit(settings("v2"));
    web.wait_state("a", "Synced");
    web.wait_state("b", "Suspended");
    s.barrier_on(&["a"]);
    assert_eq!(b.proxy.writes(), []);

    s.configure_member("b", json!({"suspend": false}));
    b.wait_field("ConfigMap", "settings", "/data/value", json!("v2"));
}

/// A few are names for one real cluster. The rest hang, without TLS, whose handshakes would swamp
/// a debug build. Each still gets its tasks, sockets, series and `MemberCluster`.
#[test]
fn a_hundred_clusters_join_and_leave_without_a_trace() {
    let s = Scenario::new(&["a", "real"]);
    let real = s.member("real");
    s.unregister("real");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut silent = real.kubeconfig();
    silent["clusters"][0]["cluster"]["server"] = json!(format!("http://{}", listener.local_addr().unwrap()));
    let silent = s.write_file("silent.kubeconfig", silent.to_string().as_bytes());
    let daemon = s.start();
    s.barrier();
    let members = |daemon: &Daemon| daemon.metrics().samples("fedsync_member_ready", &[]).len();
    let other_tasks = |daemon: &Daemon| daemon.metric("fedsync_tasks", &[]) - open_sockets(daemon) as f64;
    let (before, tasks) = (s.config(), other_tasks(&daemon));

    s.edit_config(|config| {
        let entry = |index| {
            let kubeconfig = if index < 4 { &real.kubeconfig_path } else { &silent };
            json!({"name": format!("guest-{index}"), "kubeconfig": kubeconfig})
        };
        config["clusters"].as_array_mut().unwrap().extend((0..100).map(entry));
    });
    s.host.wait_count("MemberCluster", 101);
    eventually("all to connect", || real.proxy.open_connections() >= 4 && open_sockets(&daemon) >= 100);
    assert_eq!(members(&daemon), 101);
    assert!(other_tasks(&daemon) >= tasks + 100.0);

    s.edit_config(|config| *config = before);
    s.host.wait_count("MemberCluster", 1);
    eventually("their series to go", || !daemon.metrics().text.contains("guest-"));
    eventually("their connections to close", || real.proxy.open_connections() == 0);
    // Besides those to the host and to the member that stays: the listener, and the pipe for signals, of which
    // each runtime has a handle.
    wait_for("their sockets to close", || {
        let (open, wanted) =
            (open_sockets(&daemon), s.host.proxy.open_connections() + s.member("a").proxy.open_connections());
        if open <= wanted + 6 { Ok(()) } else { Err(format!("{open} sockets for {wanted} connections")) }
    });
    // The scrape's own connection may be counted or not.
    eventually("their tasks to end", || other_tasks(&daemon) <= tasks + 2.0);
    assert_eq!(members(&daemon), 1);
    s.barrier();
}

#[test]
fn logs_can_be_json_and_hold_no_token_at_any_level() {
    let s = Scenario::new(&["a"]);
    let daemon = s.start_with(&["--log-format", "json"], &[("RUST_LOG", "trace,kube_client=trace")]);
    s.federate("web", settings("v1")).wait_synced();
    s.write_file("config.yaml", b"\"\\e[2J\\u009b\\n\": 1");
    daemon.wait_metric(RELOADED, &[], 0.0);
    assert!(daemon.stop().success());

    let logs = daemon.logs();
    assert!(logs.contains("TRACE") && !logs.contains(['\u{1b}', '\u{9b}']));
    assert!(!logs.contains(&s.member("a").identity.token()) && !logs.contains(&s.host.identity.token()));
    for line in logs.lines() {
        let event: Value = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        assert!(!text(&event["target"]).starts_with("kube"), "{line}");
    }
}
