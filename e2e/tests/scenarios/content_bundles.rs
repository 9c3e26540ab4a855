//! Bundles of manifests: from an archive, and from Flux. Flux's side is its CRD, a status that the scenario writes,
//! and a web server.

use fedsync_e2e::*;

use crate::content_support::*;

const FLUX: &str = "source.toolkit.fluxcd.io";

#[test]
fn a_flux_artifact_is_followed_and_what_a_commit_drops_is_unasked() {
    let (s, site) = (Scenario::new(&["a"]), Site::start());
    let a = s.member("a");
    s.configure(json!({"safety": {"maxDeletes": 0}}));
    let daemon = s.start_with_helm();
    let entry = |path: &str| json!({"flux": {"kind": "GitRepository", "name": "platform"}, "path": path});
    let web = s.federate("web", json!({"content": [entry("./apps/web/")]}));
    wait_fault(&web, "ContentUnavailable", "the host does not serve GitRepository");
    let mut definition = crd(FLUX, "v1", "GitRepository");
    (definition["metadata"]["name"], definition["spec"]["names"]["plural"]) =
        (json!(format!("gitrepositories.{FLUX}")), json!("gitrepositories"));
    s.host.install_crd(definition);
    s.host.apply(manifest(&format!("{FLUX}/v1"), "GitRepository", "platform", json!({"spec": {}})));
    wait_fault(&web, "ContentUnavailable", "has no artifact");

    let commit = |files: &[(&str, &str)], digest: Option<&str>| {
        let bytes = tar_gz(files);
        let (path, digest) = (format!("/{}.tar.gz", sha256(&bytes)), digest.map_or(sha256(&bytes), Into::into));
        site.put(&path, Page::of(bytes));
        let artifact =
            json!({"url": site.url() + &path, "digest": format!("sha256:{digest}"), "revision": "main@sha1:0"});
        s.host.patch_status("GitRepository", "platform", json!({"artifact": artifact}));
    };
    let [one, two, literal] = [("one", "v1"), ("two", "v1"), ("literal", "${cluster.name}")]
        .map(|(name, value)| config_map(name, value).to_string());
    let chart =
        [("chart/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"), ("chart/templates/a.yaml", &literal)];
    let files = [
        ("apps/web/one.json", &*one),
        ("apps/web/deep/two.yml", &two),
        ("apps/web/.ci/job.yaml", "on: push"),
        chart[0],
        chart[1],
    ];
    commit(&files, None);
    web.wait_synced();
    let charted = s.federate("charted", json!({"content": [entry("chart")], "expand": true}));
    charted.wait_synced();
    assert_eq!(
        (a.get("ConfigMap", "literal")["data"]["value"].clone(), site.visits().len()),
        (json!("${cluster.name}"), 1)
    );

    let revisions = || [&web, &charted].map(|source| source.get()["status"]["revision"].clone());
    let before = revisions();
    commit(&[&files[..], &[("README.md", "new")]].concat(), None);
    daemon.wait_metric("fedsync_content_fetches_total", &[("origin", "flux"), ("result", "done")], 2.0);
    s.barrier();
    assert_eq!(revisions(), before);

    commit(&[files[0], chart[0], chart[1]], Some(&sha256(b"another")));
    wait_fault(&web, "ContentUnavailable", "the digest is wrong");
    commit(&[files[0], chart[0], chart[1]], None);
    web.wait_reason("a", "DeletesHeld");
    assert!(a.exists("ConfigMap", "two"));
    s.host.patch_status(
        "GitRepository",
        "platform",
        json!({"conditions": [{"type": "Ready", "status": "False", "reason": "AuthenticationFailed"}]}),
    );
    wait_warning(&charted, "a", "Flux reports AuthenticationFailed");
    s.host.delete("CustomResourceDefinition", &format!("gitrepositories.{FLUX}"));
    s.host.wait_gone("CustomResourceDefinition", &format!("gitrepositories.{FLUX}"));
}

#[test]
fn an_object_that_moves_to_a_broken_or_slow_source_of_the_same_archive_stays_and_passes_over() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start_with_helm();
    let [one, two, moved] = ["one", "two", "moved"].map(|name| config_map(name, "v1").to_string());
    let publish = |more: &[(&str, &str)]| {
        let chart = ("api/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
        archive(
            &s,
            "part",
            &tar_gz(&[&[("web/one.yaml", &*one), chart, ("api/templates/two.yaml", &two)], more].concat()),
        )
    };
    let entry = publish(&[("web/moved.yaml", &moved)]);
    let [web, api] =
        ["web", "api"].map(|name| s.federate(name, json!({"content": [merged(entry.clone(), json!({"path": name}))]})));
    [&web, &api].iter().for_each(|source| drop(source.wait_synced()));
    let uid = a.uid("ConfigMap", "moved");

    // A chart that reads the clock takes longer to render than a deletion waits to be counted.
    let slow = format!("{{{{ $_ := now }}}}{moved}");
    publish(&[("api/templates/moved.yaml", &slow), ("api/templates/bad.yaml", "{{ fail `no` }}")]);
    api.wait_reason("a", "RenderFailed");
    wait_fault(&web, "InputsPending", &format!("it may have moved to FederatedResource/{}/api", s.id));
    publish(&[("api/templates/moved.yaml", &slow)]);
    a.wait("ConfigMap", "moved", |copy| text(&copy["metadata"]["annotations"]["fedsync.io/owner"]).ends_with("/api"));
    web.wait_synced();
    assert_eq!(a.uid("ConfigMap", "moved"), uid);

    publish(&[("web/moved.yaml", &moved), ("web/values.yaml", "size: 1")]);
    wait_fault(&web, "RenderFailed", "web/values.yaml:1 is no manifest");
    publish(&[("web/again.yaml", &one)]);
    wait_fault(&web, "RenderFailed", "as web/again.yaml:1 does");
    assert_eq!(a.uid("ConfigMap", "moved"), uid);
    publish(&[]);
    a.wait_gone("ConfigMap", "moved");
}

#[test]
fn the_revision_does_not_follow_the_data_of_a_secret_in_a_bundle() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let revisions = ["one", "two", "one"].map(|password| {
        let secret = manifest("v1", "Secret", "keys", json!({"stringData": {"password": password}}));
        let web = s.federate("web", json!({"content": [archive(&s, "part", &bundle("", &[secret]))]}));
        s.member("a").wait("Secret", "keys", |copy| secret_value(copy, "password") == password);
        s.barrier();
        web.wait_synced()["status"]["revision"].take()
    });
    assert!(revisions[0] != revisions[1] && revisions[0] != revisions[2], "{revisions:?}");
}

#[test]
fn a_pinned_archive_s_deletions_are_asked_for_and_copies_follow_the_source_into_v2() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    s.configure(json!({"safety": {"maxDeletes": 0}}));
    let daemon = s.start();
    let stamp = || text(&a.get("ConfigMap", "one")["metadata"]["annotations"]["fedsync.io/stamp"])[..2].to_owned();
    let [one, two] = ["one", "two"].map(|name| config_map(name, "v1"));
    let web = s.federate("web", json!({"resources": [one, two]}));
    web.wait_synced();
    let uid = a.uid("ConfigMap", "one");

    for manifests in [&[one.clone(), two][..], std::slice::from_ref(&one)] {
        let bytes = bundle("", manifests);
        let entry = merged(archive(&s, "part", &bytes), json!({"archive": {"sha256": sha256(&bytes)}}));
        web.edit(json!({"resources": null, "content": [entry]}));
        web.wait_synced();
        assert_eq!((stamp(), a.exists("ConfigMap", "two")), ("v2".into(), manifests.len() == 2));
    }
    web.edit(json!({"resources": [one], "content": null}));
    web.wait_synced();
    assert_eq!((stamp(), a.uid("ConfigMap", "one")), ("v1".into(), uid));
    assert_eq!(daemon.metric("fedsync_drift_corrections_total", &[]), 0.0);
}

#[test]
fn a_target_namespace_is_for_the_objects_that_name_none() {
    let s = Scenario::new(&["a"]);
    let (a, other) = (s.member("a"), s.add_namespace("other"));
    let _daemon = s.start();
    let named = merged(config_map("named", "v1"), json!({"metadata": {"namespace": other}}));
    let role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", &s.id, json!({}));
    let mut entry = archive(&s, "part", &bundle("", &[named, role]));
    let spec =
        |entry: &Value| json!({"targetNamespace": s.id, "resources": [config_map("bare", "v1")], "content": [entry]});
    let web = s.federate_cluster(&s.id, spec(&entry));
    wait_fault(&web, "Invalid", "spec.content[0].archive.namespace: is required");
    entry["archive"]["namespace"] = json!(s.id);
    web.edit(spec(&entry));
    web.wait_synced();
    assert!(
        a.exists("ConfigMap", "bare")
            && a.within(&other).exists("ConfigMap", "named")
            && a.exists("ClusterRole", &s.id)
    );
    wait_fault(&s.federate("own", json!({"targetNamespace": other})), "NotAllowed", "spec.targetNamespace");
}
