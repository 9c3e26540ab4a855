//! `status` and the page say when they cannot be believed, and the page answers only to its token.

use fedsync_e2e::*;

#[test]
fn the_page_answers_only_requests_that_carry_its_token() {
    let s = Scenario::new(&[]);
    let ui = Ui::start(s.as_admin(fedsync()), &[]);
    ui.wait("", "No member is registered");
    let almost = format!("{}x/", &ui.root[..ui.root.len() - 2]);
    for path in ["/", "/page.js", "/members", &almost, &format!("/x{}", ui.root), &format!("/?token={}", ui.root)] {
        assert_eq!(http_get(ui.address, path).code, 403, "{path}");
    }
    assert_eq!(
        ["page.js", "nothing", "source?name=%ff", "?page=-1&label=%3D"].map(|it| ui.get(it).code),
        [200, 404, 404, 200]
    );
    assert_ne!(Ui::start(s.as_admin(fedsync()), &[]).root, ui.root);
    assert_contains(&s.cli(&["ui", "--listen", &ui.address.to_string()]).err(), "cannot listen on");
}

#[test]
fn a_refused_config_and_a_daemon_that_has_stopped_are_shown() {
    let s = Scenario::new(&["a"]);
    let daemon = s.start_with(&["--leader-elect"], &[]);
    s.federate("web", json!({"resources": [config_map("settings", "v1")]})).wait_ready();
    let ui = Ui::start(s.as_admin(fedsync()), &[]);
    ui.wait("", "The one source is Ready");

    s.configure(json!({"clustres": []}));
    assert_contains(&ui.wait("", "The config file is refused"), "clustres");
    assert_contains(&s.cli(&["status"]).ok(), "fedsync refuses its config file");
    s.configure(json!({"clustres": null}));
    ui.wait("", "The one source is Ready");
    assert!(!s.cli(&["status"]).ok().contains("config file"));

    daemon.stop();
    assert!(!ui.wait("", "fedsync is not running").contains("source is Ready"));
    eventually("status to doubt", || s.cli(&["status"]).ok().contains("no fedsync has renewed the Lease"));
    ["tree", "explain"].iter().for_each(|it| assert_contains(&s.cli(&[it, "fr/web"]).stderr, "may be out of date"));
    let _daemon = s.start_with(&["--leader-elect"], &[]);
    ui.wait("", "The one source is Ready");
}

#[test]
fn the_hosts_flags_may_come_before_a_command_that_needs_no_cluster() {
    let s = Scenario::new(&["a"]);
    let spec = json!({"spec": {"placement": {"clusters": ["a"]}, "resources": [config_map("settings", "v1")]}});
    s.write_file("web.yaml", manifest("fedsync.io/v1alpha1", "FederatedResource", "web", spec).to_string().as_bytes());
    s.cli(&["--kubeconfig", "unused", "--context", "unused", "validate", "web.yaml"]).ok();
    let render = |flags: &[&str]| {
        s.cli(&[&["-n", "before", "render", "-f", "web.yaml", "--config", "config.yaml"], flags].concat()).ok()
    };
    assert_contains(&render(&[]), "namespace: before");
    assert_contains(&render(&["-n", "after"]), "namespace: after");
    assert_contains(&s.cli(&["--context", "other", "run", "--config", "config.yaml"]).err(), "only after its name");
}
