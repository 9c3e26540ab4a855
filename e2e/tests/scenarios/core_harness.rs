//! The harness's own instruments, on which the other scenarios' verdicts rest.

use std::process::Command;

use fedsync_e2e::*;

/// kubectl with the daemon's kubeconfig, so that it passes the proxy.
fn through_proxy(member: &Link, args: &[&str]) -> Command {
    let mut command = Program::Kubectl.command();
    command.arg("--kubeconfig").arg(&member.kubeconfig_path).args(args);
    command
}

fn create(member: &Link, name: &str) -> Command {
    through_proxy(member, &["create", "configmap", name])
}

#[test]
fn the_proxy_records_stalls_and_cuts() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    run(&mut create(&a, "plain")).ok();
    run(&mut create(&a, "plain")).err();
    run(create(&a, "dry").arg("--dry-run=server")).ok();
    assert_eq!((a.proxy.writes().len(), a.proxy.refused_writes().len()), (2, 1));

    let stall = a.proxy.stall(Request::is_write);
    let client = Process::spawn(&mut create(&a, "late"));
    stall.wait_hits(1);
    client.kill();
    assert!(!a.exists("ConfigMap", "late"));
    stall.release();
    a.wait_exists("ConfigMap", "late");

    a.proxy.cut_reply(Request::is_write).times(1);
    run(&mut create(&a, "unknown")).err();
    assert!(a.exists("ConfigMap", "unknown"));

    a.proxy.refuse(Request::is_write, 403, "Forbidden", "canned");
    assert_contains(&run(&mut create(&a, "refused")).err(), "canned");
    a.proxy.heal();

    let watch = Process::spawn(&mut through_proxy(&a, &["get", "configmaps", "--watch"]));
    eventually("a watch", || a.proxy.open_watches().len() == 1);
    a.create(config_map("streamed", "v1"));
    eventually("an event", || watch.logs().contains("streamed"));
    a.proxy.cut();
    eventually("no connection", || a.proxy.open_connections() == 0 && a.proxy.open_watches().is_empty());
    assert_contains(&run(&mut create(&a, "cut")).err(), "refused");
    a.proxy.heal();
    a.proxy.change_authority();
    assert_contains(&run(&mut create(&a, "healed")).err(), "certificate");
    a.proxy.change_address();
    a.identity.rotate_token();
    a.save_kubeconfig();
    run(&mut create(&a, "healed")).ok();
}

#[test]
fn a_quota_is_in_force_on_return_while_the_server_is_busy() {
    let s = Scenario::new(&["a"]);
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let (a, id) = (s.member("a"), &s.id);
            scope.spawn(move || {
                for name in (0..6).map(|n| format!("{id}-{thread}-{n}")) {
                    a.create(manifest("v1", "Namespace", &name, json!({})));
                    let refusal = || a.within(&name).dry_run(config_map("probe", "v1"));
                    refusal().ok();
                    a.within(&name).quota("tight", json!({"configmaps": "0"}));
                    assert_contains(&refusal().text, "exceeded quota");
                }
            });
        }
    });
}

#[test]
fn quotas_rights_and_webhooks_are_in_force_on_return() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let refusal = || a.as_daemon().dry_run(config_map("probe", "v1")).text;

    a.identity.allow_only_reads();
    assert_contains(&refusal(), "cannot create resource");
    a.identity.set_rules_in(&s.id, &[rule(&[""], &["configmaps"], &["create"])]);
    a.quota("tight", json!({"configmaps": "0"}));
    assert_contains(&refusal(), "exceeded quota");

    let policy = Webhook::start(|_| Webhook::deny(403, "not today"));
    policy.validate(&a, &["configmaps"]);
    assert_contains(&refusal(), "not today");
    policy.proxy.cut();
    assert_contains(&refusal(), "failed calling webhook");

    a.install_crd(crd(&s.group(), "v1", "Widget"));
    a.apply(json!({"apiVersion": format!("{}/v1", s.group()), "kind": "Widget", "metadata": {"name": "one"}}));
    wait_eq("the server's count", json!(1), || json!(a.counted_writes(&s.group())));
}

/// An API server keeps its connections for a while, and would use them for the next server on that port.
#[test]
fn a_webhook_that_has_ended_answers_on_no_connection_that_was_open() {
    let webhook = Webhook::start(|_| Webhook::allow());
    let proxy = webhook.proxy.clone();
    let caller = Api::new(proxy.address(), "");
    let review = || caller.request("POST", "/", Some(&json!({"request": {}})));
    review().ok();
    drop(webhook);
    eventually("the webhook to fall silent", || !review().is_ok());
}
