//! A chart's hooks.

use fedsync_e2e::*;

use crate::content_support::*;

fn jobs(member: &Api) -> Vec<String> {
    member.list("Job").iter().map(|job| text(&job["metadata"]["name"]).into()).collect()
}

/// Waits until later objects wait for this one.
#[track_caller]
fn wait_for_turn(source: &Source, object: &str) {
    source.wait_member("a", "object", json!(object));
}

fn install(web: &Source, a: &Api) {
    ["web-prepare", "web-migrate"].iter().for_each(|job| drop(a.kubelet().end_job(job, true)));
    a.kubelet().roll_out("web", "shop:1");
    a.kubelet().end_job("web-announce", true);
    web.wait_ready();
}

#[test]
fn hooks_run_in_order_once_for_each_version_and_are_never_repaired() {
    let (s, site) = (Scenario::with_workloads(&["a"]), Site::start());
    let a = s.member("a");
    s.configure(json!({"statusDetail": "Troubled"}));
    site.publish(&[&Chart::shop(None)]);
    let mut daemon = s.start_with_helm();
    let content =
        |image: &str| json!({"content": [chart_at(&site.url(), "shop", json!({"hooks": true, "image": image}))]});
    let web = s.federate("web", content("shop:1"));

    wait_for_turn(&web, "Job/web-prepare");
    assert!(jobs(&a) == ["web-prepare"] && a.exists("ServiceAccount", "web-hooks") && !a.exists("Deployment", "web"));
    a.kubelet().end_job("web-prepare", true);
    wait_for_turn(&web, "Job/web-migrate");
    // Its completion is on record, and a restart goes on with the install.
    a.delete("Job", "web-prepare");
    restart_and_settle(&s, &mut daemon, 1);
    let first = a.kubelet().end_job("web-migrate", true);
    wait_for_turn(&web, "Deployment/web");
    assert_eq!(jobs(&a), ["web-migrate"]);
    a.kubelet().roll_out("web", "shop:1");
    wait_for_turn(&web, "Job/web-announce");
    a.kubelet().end_job("web-announce", true);
    web.wait_ready();

    a.delete("Job", "web-announce");
    web.edit(json!({"resources": [config_map("beside", "v1")]}));
    web.wait_ready();
    restart_and_settle(&s, &mut daemon, 1);
    assert_eq!((jobs(&a), a.uid("Job", "web-migrate")), (vec!["web-migrate".to_owned()], first.clone()));

    web.edit(content("shop:2"));
    let failed = a.kubelet().end_job("web-migrate", false);
    wait_fault(&web, "NotReady", "the hook has failed");
    assert_contains(&s.cli(&["explain", "fr/web"]).stdout, "fedsync retry fr/web");
    assert_eq!(s.cli(&["status", "fr/web", "--wait", "--timeout", "20s"]).code, 3);
    // What the last revision wrote is still repaired, and the new one waits.
    a.delete("ServiceAccount", "web");
    a.wait_exists("ServiceAccount", "web");
    assert_eq!(a.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["image"], "shop:1");
    s.cli(&["retry", "fr/web"]).ok();
    wait_fault(&web, "NotReady", "the hook has not completed");
    assert_ne!(a.kubelet().end_job("web-migrate", false), failed);
    wait_fault(&web, "NotReady", "the hook has failed");
    // To clean a failed migration away does not run it again.
    a.delete("Job", "web-migrate");
    s.barrier();
    restart_and_settle(&s, &mut daemon, 1);
    wait_fault(&web, "NotReady", "the hook has failed");
    assert!(!a.exists("Job", "web-migrate"));
    s.cli(&["retry", "fr/web"]).ok();
    let again = a.kubelet().end_job("web-migrate", true);
    a.kubelet().roll_out("web", "shop:2");
    a.kubelet().end_job("web-announce", true);
    web.wait_ready();
    assert!(first != failed && failed != again && jobs(&a) == ["web-announce", "web-migrate"]);

    web.delete();
    web.wait_gone();
    assert!(jobs(&a).is_empty() && !a.exists("ServiceAccount", "web-hooks"));
}

#[test]
fn a_secret_s_new_values_run_the_hooks_and_its_new_label_does_not() {
    let (s, site) = (Scenario::with_workloads(&["a"]), Site::start());
    let a = s.member("a");
    site.publish(&[&Chart::shop(None)]);
    let _daemon = s.start_with_helm();
    s.host.apply(exported("keys", json!({"values.yaml": "password: first"})));
    let mut entry = chart_at(&site.url(), "shop", json!({"hooks": true}));
    entry["helm"]["valuesFrom"] = json!([{"kind": "Secret", "name": "keys"}]);
    let web = s.federate("web", json!({"content": [entry]}));
    install(&web, &a);

    let (revision, job) = (web.get()["status"]["revision"].clone(), a.uid("Job", "web-migrate"));
    s.host.patch("Secret", "keys", json!({"metadata": {"labels": {"team": "shop"}}}));
    web.wait(|web| web["status"]["revision"] != revision && condition(web, "Ready")["status"] == "True");
    assert_eq!(a.uid("Job", "web-migrate"), job);

    s.host.apply(exported("keys", json!({"values.yaml": "password: second"})));
    wait_for_turn(&web, "Job/web-migrate");
    assert_eq!(secret_value(&a.get("Secret", "web-keys"), "password"), "first");
    assert_ne!(a.kubelet().end_job("web-migrate", true), job);
    a.wait("Secret", "web-keys", |secret| secret_value(secret, "password") == "second");
}

#[test]
fn no_hook_runs_before_the_host_has_its_record_or_beside_another_s_workload() {
    let (s, site) = (Scenario::with_workloads(&["a"]), Site::start());
    let a = s.member("a");
    site.publish(&[&Chart::shop(None)]);
    a.apply(deployment("web", "theirs", 1));
    let _daemon = s.start_with_helm();
    let web = s.federate("web", json!({"content": [chart_at(&site.url(), "shop", json!({"hooks": true}))]}));
    web.wait_reason("a", "NotOwned");
    s.barrier();
    assert_eq!(a.proxy.writes(), []);

    let is_status = |it: &Request| it.path.contains("/federatedresources/web/status");
    s.host.proxy.refuse(is_status, 500, "InternalError", "the disk is full");
    s.host.proxy.clear_log();
    a.delete("Deployment", "web");
    eventually("the record to be tried", || {
        s.host.proxy.matching(is_status).iter().any(|it| it.json().to_string().contains("Install.open"))
    });
    assert_eq!(a.proxy.writes(), []);
    s.host.proxy.heal();
    install(&web, &a);
}
