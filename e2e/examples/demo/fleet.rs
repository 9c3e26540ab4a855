//! The fleet of the demo and the playground: a host, three members and a small shop.

use fedsync_e2e::*;

/// The shop, as a `FederatedResource`.
pub const SHOP: &str = include_str!("shop.yaml");

/// Starts the clusters, each with the namespace `shop`, and fedsync as the chart runs it.
pub fn start(flags: &[&str]) -> (Scenario, Daemon) {
    let fleet = Scenario::with_workloads(&["ap-1", "eu-1", "us-1"]);
    fleet.configure(json!({"federation": null, "retry": null}));
    fleet.host.add_namespace("shop");
    for member in fleet.members() {
        let region = member.name.trim_end_matches("-1");
        fleet.configure_member(&member.name, json!({"labels": {"region": region, "tier": "prod"}}));
        let admin = member.within("");
        admin.add_namespace("shop");
        admin.kubelet().run_by_itself();
    }
    let daemon = fleet.start_with(&[&["--leader-elect"], flags].concat(), &[]);
    for member in fleet.members() {
        fleet.wait_member_ready(&member.name);
    }
    (fleet, daemon)
}
