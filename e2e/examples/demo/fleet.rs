//! The fleet of the demo and the playground: a host, three members and a small shop.

use fedsync_e2e::*;

/// The shop, as a `FederatedResource`.
pub const SHOP: &str = include_str!("shop.yaml");

/// Starts the clusters, each with the namespace `shop`, and fedsync as the chart runs it.
pub fn start() -> (Scenario, Daemon) {
    let fleet = Scenario::new(&["ap-1", "eu-1", "us-1"]);
    fleet.configure(json!({"federation": null, "retry": null}));
    fleet.host.add_namespace("shop");
    for member in fleet.members() {
        let region = member.name.trim_end_matches("-1");
        fleet.configure_member(&member.name, json!({"labels": {"region": region, "tier": "prod"}}));
        let admin = member.within("");
        admin.add_namespace("shop");
        std::thread::spawn(move || play_deployment_controller(&admin));
    }
    let daemon = fleet.start_with(&["--leader-elect"], &[]);
    for member in fleet.members() {
        fleet.wait_member_ready(&member.name);
    }
    (fleet, daemon)
}

/// There are no nodes, so this reports every Deployment as rolled out, or as stalled if its image ends in `-broken`.
fn play_deployment_controller(member: &Api) {
    loop {
        let deployments = member.request("GET", "/apis/apps/v1/deployments", None).json();
        for deployment in items(&deployments["items"]) {
            let metadata = &deployment["metadata"];
            if deployment["status"]["observedGeneration"] != metadata["generation"] {
                let path = member.within(text(&metadata["namespace"])).path("Deployment", text(&metadata["name"]));
                let is_broken =
                    text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"]).ends_with("-broken");
                let status = if is_broken { stalled(deployment) } else { rolled_out(deployment) };
                member.request("PATCH", &format!("{path}/status"), Some(&json!({"status": status})));
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(250));
    }
}
