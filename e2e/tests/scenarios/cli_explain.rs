//! `explain` says what a source holds back from deletion, and its command releases that.

use fedsync_e2e::*;

#[test]
fn a_hold_is_explained_with_its_cure_and_a_command_that_works() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let web = s.federate("web", json!({"resources": [config_map("old", "v1")], "placement": {"clusters": ["a"]}}));
    web.wait_ready();
    let explain = |reason: &str| {
        web.wait(|web| condition(web, "Ready")["reason"] == reason && web["status"]["heldDeletes"]["count"] == 1);
        let explained: Value = s.cli(&["explain", "fr/web", "-o", "json"]).ok().parse().unwrap();
        assert_eq!(explained["heldDeletes"]["objects"][0]["member"], "a");
        explained["heldDeletes"]["finding"].clone()
    };

    web.edit(json!({"placement": {"clusters": ["typo"]}}));
    assert_contains(text(&explain("UnknownCluster")["fix"][0]), "correct the placement");

    let refused = merged(config_map("new", "v1"), json!({"data": {"not a key": "x"}}));
    web.edit(json!({"resources": [refused], "placement": {"clusters": ["a"]}}));
    let finding = explain("Invalid");
    assert_contains(text(&finding["fix"][0]), "get the replacement accepted (ConfigMap/new in a)");
    assert!(a.exists("ConfigMap", "old"));
    let command: Vec<&str> = text(&finding["hostCommands"][0]).split(' ').skip(1).chain(["--yes"]).collect();
    s.cli(&command).ok();
    a.wait_gone("ConfigMap", "old");
}
