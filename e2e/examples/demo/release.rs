//! A release fails in the canary, is rolled back, and is fixed.

use fedsync_e2e::*;

use crate::stage::{apply, show, show_exit, step};

const CHECKOUT: &str = include_str!("checkout.yaml");
const WAIT: &str = "fedsync status -n shop fr/checkout --wait";
const HISTORY: &str = "fedsync history -n shop fr/checkout";

pub fn ship(fleet: &Scenario) {
    step("Ship a release in stages, with eu-1 as the canary");
    apply(fleet, "checkout.yaml", CHECKOUT);
    show(fleet, WAIT, &[]);

    step("The next one fails in the canary, and goes no further");
    release(fleet, "1.1-broken");
    show_exit(fleet, WAIT, 3, &["stage canary has failed: eu-1: Deployment/checkout"]);
    assert_eq!(tags(fleet), ["1.0", "1.1-broken", "1.0"]);

    step("Go back. The spec stays as it is, so a GitOps tool has nothing to undo");
    show(fleet, "fedsync rollback -n shop fr/checkout --wait", &["Ready in 3 members"]);
    show(fleet, "kubectl apply -f checkout.yaml", &["unchanged"]);
    show(fleet, HISTORY, &["RolledBack"]);
    assert_eq!(tags(fleet), ["1.0"; 3]);

    step("Fix it, and the rollout goes on");
    release(fleet, "1.2");
    show(fleet, WAIT, &[]);
    show(fleet, HISTORY, &["checkout:1.2"]);
    assert_eq!(tags(fleet), ["1.2"; 3]);
}

fn release(fleet: &Scenario, tag: &str) {
    fleet.write_file("checkout.yaml", CHECKOUT.replace("checkout:1.0", &format!("checkout:{tag}")).as_bytes());
    println!("\n$ sed -i 's/checkout:1[^\"]*/checkout:{tag}/' checkout.yaml");
    show(fleet, "kubectl apply -f checkout.yaml", &["configured"]);
}

/// The tag of the image that each member has.
fn tags(fleet: &Scenario) -> Vec<String> {
    let tag = |member: &Link| {
        let copy = member.within("shop").get("Deployment", "checkout");
        text(&copy["spec"]["template"]["spec"]["containers"][0]["image"]).replace("checkout:", "")
    };
    fleet.members().iter().map(tag).collect()
}
