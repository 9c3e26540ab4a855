//! Tells fedsync's story on four real API servers, and fails if any of it is not true.

mod fleet;
mod release;
mod stage;

use std::time::Instant;

use fedsync_e2e::*;
use stage::{apply, show, step};

const BANNER: &str = include_str!("banner.yaml");
const TEAMS: [&str; 3] = ["billing", "search", "support"];

fn main() {
    step("Start a host, three members and fedsync");
    let (fleet, daemon) = fleet::start(&[]);
    show(&fleet, "kubectl get memberclusters", &["ap-1", "eu-1", "us-1"]);

    let web = refuse(&fleet);
    recover(&fleet, &web);
    show_counters(&daemon);
    change_a_definition(&fleet);
    release::ship(&fleet);

    println!("\nAll of that was checked. `make playground` gives you this fleet to try.");
}

fn refuse(fleet: &Scenario) -> Source {
    step("Lay two traps: a full quota in us-1, and no right to write Deployments in ap-1");
    fleet.member("us-1").within("shop").quota("objects", json!({"configmaps": "0"}));
    fleet.member("ap-1").identity.set_rules(&[
        rule(&["*"], &["*"], &["get", "list", "watch"]),
        rule(&[""], &["configmaps", "services", "namespaces"], &["create", "patch", "delete"]),
    ]);
    show(fleet, "kubectl --context us-1 -n shop get quota", &["configmaps: 0/0"]);

    step("Federate an app to all three");
    apply(fleet, "shop.yaml", fleet::SHOP);
    let web = Source::new(&fleet.host.within("shop"), "FederatedResource", "web");
    web.wait_member("eu-1", "ready", json!(true));
    web.wait_reason("us-1", "QuotaExceeded");
    web.wait_reason("ap-1", "Forbidden");
    wait_for_counts(fleet, [(2, 1), (3, 0), (2, 1)]);

    step("eu-1 has it. The other two refuse a part each, and fedsync says why");
    show(fleet, "fedsync status -n shop", &["QuotaExceeded", "Forbidden"]);
    show(fleet, "fedsync explain -n shop fr/web", &["exceeded quota: objects", "deployments"]);
    web
}

fn recover(fleet: &Scenario, web: &Source) {
    step("Raise the quota in us-1");
    let raise = r#"kubectl --context us-1 -n shop patch quota objects -p {"spec":{"hard":{"configmaps":"10"}}}"#;
    show(fleet, raise, &["patched"]);
    report_landing(&fleet.member("us-1"), "ConfigMap", "settings");

    step("Grant the right in ap-1");
    let role = "kubectl --context ap-1 -n shop create role deployer --verb=create,patch,delete --resource=deployments";
    show(fleet, role, &["created"]);
    let user = fleet.member("ap-1").identity.user();
    show(
        fleet,
        &format!("kubectl --context ap-1 -n shop create rolebinding deployer --role=deployer --user={user}"),
        &["created"],
    );
    report_landing(&fleet.member("ap-1"), "Deployment", "web");

    step("It is Ready everywhere, and nobody edited the source");
    web.wait_ready();
    wait_for_counts(fleet, [(3, 0); 3]);
    show(fleet, "fedsync status -n shop", &["web"]);
    show(fleet, "kubectl -n shop get fr web -o jsonpath={.metadata.generation}", &[]);
    assert_eq!(web.get()["metadata"]["generation"], 1);
    for (member, currency) in [("ap-1", "USD"), ("eu-1", "EUR"), ("us-1", "USD")] {
        let settings = fleet.member(member).within("shop").get("ConfigMap", "settings");
        assert_eq!(settings["data"]["currency"], currency);
    }
}

fn report_landing(member: &Link, kind: &str, name: &str) {
    let fixed = Instant::now();
    member.within("shop").wait_exists(kind, name);
    println!("{kind}/{name} was in {} {:.2} s later.", member.name, fixed.elapsed().as_secs_f64());
}

fn show_counters(daemon: &Daemon) {
    step("/metrics counted the errors and the retries");
    let metrics = daemon.metrics();
    for name in ["fedsync_propagation_errors_total", "fedsync_retries_total"] {
        assert!(metrics.sum(name, &[("member", "us-1"), ("reason", "QuotaExceeded")]) >= 1.0);
        assert!(metrics.sum(name, &[("member", "ap-1"), ("reason", "Forbidden")]) >= 1.0);
        let counted = metrics.text.lines().filter(|line| line.starts_with(name) && !line.ends_with(" 0"));
        counted.for_each(|line| println!("{line}"));
    }
}

fn change_a_definition(fleet: &Scenario) {
    let banners = "kubectl --context eu-1 get configmaps -A --field-selector=metadata.name=banner \
                   -o custom-columns=NAMESPACE:.metadata.namespace,TEXT:.data.text";

    step("Define a new kind, and let three teams make a Banner each");
    apply(fleet, "banner.yaml", BANNER);
    fleet.host.wait("FederatedDefinition", "banner", |definition| condition(definition, "Ready")["status"] == "True");
    for team in TEAMS {
        fleet.host.add_namespace(team).apply(json!({
            "apiVersion": "apps.fedsync.io/v1alpha1", "kind": "Banner", "metadata": {"name": "banner"}, "spec": {"team": team},
        }));
    }
    wait_for_banners(fleet, "Hello");
    show(fleet, banners, &["Hello from search in eu"]);

    step("Change one word of the definition: all nine copies follow");
    fleet.write_file("banner.yaml", BANNER.replace("Hello", "Welcome").as_bytes());
    println!("\n$ sed -i s/Hello/Welcome/ banner.yaml");
    show(fleet, "kubectl apply -f banner.yaml", &["configured"]);
    wait_for_banners(fleet, "Welcome");
    show(fleet, banners, &["Welcome from search in eu"]);
    fleet.host.wait_field("FederatedDefinition", "banner", "/status/updatedInstances", json!(TEAMS.len()));
    show(fleet, "kubectl get federateddefinitions", &["banner"]);
    wait_for_counts(fleet, [(6, 0); 3]);
    show(fleet, "fedsync status -A", &TEAMS);
}

fn wait_for_banners(fleet: &Scenario, greeting: &str) {
    for team in TEAMS {
        for member in fleet.members() {
            let expected = format!("{greeting} from {team} in {}", member.name.trim_end_matches("-1"));
            member.within(team).wait_field("ConfigMap", "banner", "/data/text", json!(expected));
        }
        Source::new(&fleet.host.within(team), "Banner", "banner").wait_ready();
    }
}

/// Waits for each member's count of copies and of blocked ones, which trails the sources' status.
fn wait_for_counts(fleet: &Scenario, counts: [(u32, u32); 3]) {
    for (member, (copies, blocked)) in fleet.members().iter().zip(counts) {
        let counts = json!({"copies": copies, "blocked": blocked, "unready": 0});
        fleet.host.wait_field("MemberCluster", &member.name, "/status/counts", counts);
    }
}
