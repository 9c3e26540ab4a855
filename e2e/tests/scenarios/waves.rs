//! `fedsync.io/wave`.

use fedsync_e2e::*;

use crate::content_support::wait_fault;

fn in_wave(wave: i32, object: Value) -> Value {
    merged(object, json!({"metadata": {"annotations": {"fedsync.io/wave": wave.to_string()}}}))
}

#[test]
fn each_revision_reaches_a_wave_once_the_earlier_are_healthy_and_drift_is_repaired_in_any() {
    let s = Scenario::with_workloads(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let spec = |version: &str, name: &str| {
        let late = [config_map("steady", "v1"), config_map(name, "v1"), config_map("edited", version)];
        json!({"resources": Value::from_iter(late.map(|it| in_wave(1, it)).into_iter().chain([in_wave(-1, deployment("db", version, 1))]))})
    };
    let web = s.federate("web", spec("v1", "old"));
    wait_fault(&web, "NotReady", "Deployment/db: later objects wait for it");
    assert!(!a.exists("ConfigMap", "steady"));
    a.kubelet().roll_out("db", "v1");
    web.wait_ready();

    web.edit(spec("v2", "new"));
    wait_fault(&web, "NotReady", "Deployment/db: later objects wait for it");
    a.delete("ConfigMap", "steady");
    a.wait_exists("ConfigMap", "steady");
    daemon.restart();
    a.patch("ConfigMap", "steady", json!({"data": {"value": "drifted"}}));
    a.wait_field("ConfigMap", "steady", "/data/value", json!("v1"));
    s.barrier();
    assert!(a.exists("ConfigMap", "old") && !a.exists("ConfigMap", "new"));
    assert_eq!(a.get("ConfigMap", "edited")["data"]["value"], "v1");

    a.kubelet().roll_out("db", "v2");
    web.wait_ready();
    assert!(!a.exists("ConfigMap", "old") && a.exists("ConfigMap", "new"));
}

#[test]
fn a_later_wave_holds_no_prune_and_waves_are_deleted_in_reverse() {
    let s = Scenario::with_workloads(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let web = s.federate("web", json!({"resources": [config_map("dropped", "v1")]}));
    web.wait_synced();
    let held = merged(in_wave(1, config_map("late", "v1")), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    web.edit(json!({"resources": [deployment("db", "v1", 1), held]}));
    a.wait_gone("ConfigMap", "dropped");
    a.kubelet().roll_out("db", "v1");
    web.wait_ready();

    web.delete();
    web.wait_reason("a", "Terminating");
    s.barrier();
    assert!(a.exists("Deployment", "db"));
    a.force_delete("ConfigMap", "late");
    web.wait_gone();
    assert!(!a.exists("Deployment", "db"));
}

#[test]
fn a_health_rule_decides_for_its_wave_and_a_wave_that_is_no_integer_writes_nothing() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let odd = merged(config_map("odd", "v1"), json!({"metadata": {"annotations": {"fedsync.io/wave": "first"}}}));
    let health = json!([{"target": {"name": "gate"}, "readyWhen": ["${has(self.data.open)}"]}]);
    let web = s.federate("web", json!({"resources": [config_map("gate", "v1"), odd], "health": health}));
    wait_fault(&web, "RenderFailed", "fedsync.io/wave must be an integer");
    assert_eq!(a.proxy.writes(), []);

    web.edit(json!({"resources": [config_map("gate", "v1"), in_wave(1, config_map("late", "v1"))]}));
    wait_fault(&web, "NotReady", "its health rule does not hold");
    assert!(!a.exists("ConfigMap", "late"));
    a.patch("ConfigMap", "gate", json!({"data": {"open": "yes"}}));
    web.wait_ready();
}
