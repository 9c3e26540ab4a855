//! A reply that is not the API server's deletes nothing and finishes no deletion.

use fedsync_e2e::*;

#[test]
fn a_gateways_404_finishes_no_deletion() {
    let s = Scenario::new(&["html", "go", "status"]);
    let mut daemon = s.start();
    let web = s.federate("web", json!({"resources": [deployment("web", "nginx", 1)]}));
    web.wait_synced();

    let look_alike =
        json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "code": 404});
    let bodies = ["<html><h1>Not Found</h1></html>", "404 page not found\n", &look_alike.to_string()];
    daemon.stop();
    let members = s.members();
    // The core group gets through, or the member would merely count as down.
    let gateway = |(member, body): (&Link, &str)| {
        member.proxy.answer(|request| request.path.starts_with("/apis"), 404, &[], body)
    };
    let gateways: Vec<Fault> = members.iter().zip(bodies).map(gateway).collect();
    web.delete();
    daemon.respawn();
    for (member, gateway) in members.iter().zip(&gateways) {
        assert_contains(text(&web.wait_reason(&member.name, "Unreachable")["message"]), "not the API server's");
        gateway.wait_hits(4);
    }
    assert!(web.exists());

    members.iter().for_each(|member| member.proxy.heal());
    web.wait_gone();
    assert!(members.iter().all(|member| !member.exists("Deployment", "web")));
}

#[test]
fn a_gateway_that_comes_and_goes_leaks_no_copy() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let web = s.federate("web", json!({"resources": [deployment("web", "nginx", 1)]}));
    web.wait_synced();

    a.proxy.answer(|_| true, 404, &[], "404 page not found\n");
    a.proxy.drop_connections();
    web.delete();
    assert_contains(&s.wait_member_down("a", "Unreachable").to_string(), "gateway");
    web.wait_reason("a", "Unreachable");

    a.proxy.heal();
    web.wait_gone();
    assert!(!a.exists("Deployment", "web"));
}
