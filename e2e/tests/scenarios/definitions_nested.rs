//! A refused edit of a nested definition costs the outer one no copy.

use fedsync_e2e::*;

use crate::definitions::{Kind, settings, wait_value};

#[test]
fn a_refused_inner_definition_leaves_the_copies_of_the_outer_one_also_across_a_restart() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let data = |value| json!([settings("data", value)]);
    let inner = Kind::serve(&s, "Store", json!({"resources": data("v0")}));
    let store = json!({"id": "store", "template": inner.manifest("db", json!({}))});
    let outer = Kind::serve(&s, "Shop", json!({"resources": [store]}));
    let web = outer.instance("web", json!({}));
    web.wait_ready();
    let uid = a.uid("ConfigMap", "db-data");

    let slips = [
        json!({"schema": {"kind": "Depot"}}),
        json!({"schema": {"group": format!("other.{}", s.group())}}),
        json!({"schema": {"kind": "not a kind"}}),
        json!({"resources": [settings("other", "x")], "federation": {"rollout": {"stages": [{"name": "a", "soak": "soon"}]}}}),
    ];
    for (slip, value) in slips.into_iter().zip(["v1", "v2", "v3", "v4"]) {
        s.barrier();
        a.proxy.clear_log();
        inner.edit(slip.clone());
        inner.wait_refused();
        let halted = web.wait(|web| condition(web, "Synced")["status"] == "False");
        s.barrier();
        assert_eq!(a.proxy.writes(), [], "after {slip}");
        assert_eq!(condition(&halted, "Synced")["reason"], "DefinitionInvalid");
        assert_contains(&outer.wait_refused(), "definition store, which serves Store");

        daemon.restart();
        s.barrier();
        assert_eq!(a.proxy.writes(), [], "after {slip} and a restart");
        web.wait_condition("Synced", "DefinitionInvalid");

        let schema = json!({"kind": "Store", "group": s.group()});
        inner.edit(json!({"schema": schema, "resources": data(value), "federation": {"rollout": null}}));
        wait_value(&a, "db-data", value);
        web.wait_ready();
        assert_eq!(a.uid("ConfigMap", "db-data"), uid, "after {slip}");
    }
}
