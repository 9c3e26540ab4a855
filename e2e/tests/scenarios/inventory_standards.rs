//! The four inventories: their members join, take new credentials in place, and leave.

use fedsync_e2e::*;

use crate::{
    inventory_support::*,
    reload_credentials::{credential, plugin, runs, settings},
};

/// `store` puts the member's new token where its entry has it.
#[track_caller]
fn assert_rotates_in_place(web: &Source, member: &Link, store: impl FnOnce()) {
    web.wait_ready();
    member.proxy.clear_log();
    member.use_admin_token();
    store();
    let wanted = format!("Bearer {}", text(&member.kubeconfig()["users"][0]["user"]["token"]));
    eventually("the new token", || !member.proxy.matching(|it| it.header("authorization") == wanted).is_empty());
    web.edit(settings("rotated"));
    web.wait_ready();
    assert_eq!(lists(member), []);
}

#[test]
fn a_labelled_secret_is_a_member_and_its_entry_says_where_it_came_from() {
    let s = listed("secrets", &["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    s.host.apply(entry("a", &a.kubeconfig(), json!({"region": "eu"})));
    let mut daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_state("a", "Synced");
    let member = s.wait_member_ready("a")["status"].take();
    assert_eq!(
        member["origin"],
        json!({"inventory": "secrets", "kind": "Secret", "namespace": s.id, "name": "a-kubeconfig"})
    );
    assert_eq!(member["labels"], json!({"region": "eu", "fedsync.io/cluster": "a"}));
    daemon.wait_metric("fedsync_inventory_ready", &[("inventory", "secrets")], 1.0);
    wait_shown(&s, &format!("secrets: {}/a-kubeconfig", s.id));
    assert_contains(&s.cli(&["explain", "mc/a"]).ok(), "a-kubeconfig, of the inventory secrets");

    a.proxy.clear_log();
    s.host.apply(entry("b", &b.kubeconfig(), json!({})));
    web.wait_state("b", "Synced");
    assert_eq!((lists(&a), a.proxy.writes(), a.proxy.open_connections()), (vec![], vec![], 1));
    assert_rotates_in_place(&web, &b, || drop(s.host.apply(entry("b", &b.kubeconfig(), json!({})))));

    s.barrier_on(&["a", "b"]);
    s.host.wait_field("MemberInventory", "secrets", "/status/members", json!(2));
    daemon.kill();
    [&a, &b, &s.host].iter().for_each(|link| link.proxy.clear_log());
    daemon.restart();
    s.barrier_on(&["a", "b"]);
    // A member's counts are stored at leisure, so the kill may have come before them.
    let is_count = |it: &Request| {
        it.path.contains("/memberclusters/") && it.json()[1]["value"]["conditions"][0]["status"] == "True"
    };
    for link in [&a, &b, &s.host] {
        assert_eq!(link.proxy.matching(|it| it.is_write() && !is_count(it)), [], "{}", link.name);
    }

    s.configure(json!({"inventories": []}));
    s.wait_member_down("a", "Unregistered");
    s.host.wait_gone("MemberInventory", "secrets");
    assert!(a.exists("ConfigMap", "settings") && !daemon.metrics().has("fedsync_inventory_ready", &[]));
}

#[test]
fn cluster_api_is_followed_once_it_is_installed_in_either_version() {
    for version in ["v1beta1", "v1beta2"] {
        let s = listed("clusterAPI", &["a", "b"]);
        let (a, b) = (s.member("a"), s.member("b"));
        let place = json!({"namespaces": [s.id], "selector": {"matchLabels": {"env": "prod"}}});
        s.configure(json!({"inventories": [{"clusterAPI": place, "namePrefix": "capi-"}]}));
        let daemon = s.start();
        wait_shown(&s, "its CRD is awaited");
        assert_eq!(daemon.metrics().samples("fedsync_inventory_ready", &[("inventory", "clusterAPI")])[0].value, 0.0);

        s.host.install_crd(cluster_crd(version));
        for (name, env, member) in [("a", "prod", &a), ("b", "dev", &b)] {
            create_cluster(&s.host, version, name, json!({"env": env}));
            s.host.apply(capi_secret(name, "ca", "a key"));
            s.host.apply(capi_secret(name, "kubeconfig", &member.kubeconfig().to_string()));
        }
        initialize_cluster(&s.host, version, "b");
        wait_shown(&s, "/a (capi-a) is not a member: Provisioning");
        daemon.wait_metric("fedsync_inventory_ready", &[], 1.0);
        assert_eq!((s.host.list("MemberCluster"), a.proxy.requests()), (vec![], vec![]));

        initialize_cluster(&s.host, version, "a");
        let web = s.federate("web", settings("v1"));
        web.wait_state("capi-a", "Synced");
        let rewrite = || drop(s.host.apply(capi_secret("a", "kubeconfig", &a.kubeconfig().to_string())));
        assert_rotates_in_place(&web, &a, rewrite);

        s.host.patch("Cluster", "a", json!({"spec": {"paused": true}}));
        web.wait_state("capi-a", "Suspended");
        assert_contains(&s.cli(&["resume", "mc/capi-a"]).err(), "the pause of Cluster");
        s.host.patch("Cluster", "a", json!({"spec": {"paused": false}}));
        web.wait_ready();

        // A cluster that is being deleted is not dialled, and holds up no deletion.
        s.host.delete("Cluster", "a");
        s.wait_member_down("capi-a", "Unregistered");
        web.delete();
        web.wait_gone();
        assert!(a.exists("ConfigMap", "settings"));
        s.host.force_delete("Cluster", "a");
        s.host.wait_gone("MemberCluster", "capi-a");

        // Another cluster is created under its name.
        let web = s.federate("web", settings("v2"));
        create_cluster(&s.host, version, "a", json!({"env": "prod"}));
        s.host.apply(capi_secret("a", "kubeconfig", &b.kubeconfig().to_string()));
        initialize_cluster(&s.host, version, "a");
        web.wait_ready();
        assert_eq!(b.get("ConfigMap", "settings")["data"]["value"], "v2");
    }
}

#[test]
fn argo_cds_clusters_are_members_and_run_a_plugin_only_with_consent() {
    let s = listed("argoCD", &["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let of_a = || {
        let token = a.kubeconfig()["users"][0]["user"]["token"].take();
        drop(s.host.apply(argo_secret("cluster-127.0.0.1-1", "a", &a, json!({"bearerToken": token}))));
    };
    of_a();
    let exec = plugin(
        &s,
        "plugin",
        &format!("[ \"$WHO\" = b ] && echo '{}'", credential(json!({"token": b.identity.token()}))),
    );
    let provider = merged(exec["exec"].clone(), json!({"env": {"WHO": "b"}}));
    s.host.apply(argo_secret("cluster-127.0.0.1-2", "b", &b, json!({"execProviderConfig": provider})));
    s.host.apply(argo_secret("in-cluster", "in-cluster", &s.host, json!({})));
    let _daemon = s.start();
    let web = s.federate("web", settings("v1"));
    assert_rotates_in_place(&web, &a, of_a);
    let page = wait_shown(&s, "only if the inventory says `allowExec: true`");
    assert_contains(&page, "in-cluster holds no credentials");
    assert_eq!((runs(&s, "plugin"), s.host.list("MemberCluster").len()), (0, 1));

    s.edit_config(|config| config["inventories"][0]["allowExec"] = json!(true));
    web.wait_state("b", "Synced");
    s.edit_config(|config| config["inventories"][0]["allowExec"] = json!(false));
    s.wait_member_down("b", "CredentialsUnavailable");
}

#[test]
fn a_cluster_profile_is_reached_through_the_provider_that_the_file_names() {
    let s = listed("clusterProfiles", &["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    s.host.install_crd(profile_crd());
    s.edit_config(|config| config["inventories"][0]["clusterProfiles"]["providersFile"] = json!("providers.json"));
    let offer = |field: &str, provider: &str, member: &Link| {
        let extension = json!({"name": "client.authentication.k8s.io/exec", "extension": {"clusterName": member.name}});
        let cluster = merged(member.kubeconfig()["clusters"][0]["cluster"].take(), json!({"extensions": [extension]}));
        json!({field: [{"name": provider, "cluster": cluster}], "conditions": [{"type": "ControlPlaneHealthy", "status": "True"}]})
    };
    create_profile(&s.host, "a", offer("accessProviders", "reader", &a));
    create_profile(&s.host, "b", offer("credentialProviders", "reader", &b));
    create_profile(&s.host, "c", offer("accessProviders", "sh", &b));
    let daemon = s.start();
    wait_shown(&s, "clusterProfiles is not Ready");

    let case = |it: &Link| {
        format!("*'\"clusterName\":\"{}\"'*) echo '{}';;", it.name, credential(json!({"token": it.identity.token()})))
    };
    let exec = plugin(&s, "reader", &format!("case \"$KUBERNETES_EXEC_INFO\" in {} {} esac", case(&a), case(&b)));
    let provider =
        json!({"name": "reader", "execConfig": merged(exec["exec"].clone(), json!({"provideClusterInfo": true}))});
    s.write_file("providers.json", json!({"providers": [provider]}).to_string().as_bytes());
    let web = s.federate("web", settings("v1"));
    ["a", "b"].iter().for_each(|name| drop(web.wait_state(name, "Synced")));
    wait_shown(&s, "the providers file has none of its access providers, which are [\"sh\"]");
    daemon.wait_metric("fedsync_inventory_refused_entries", &[], 1.0);
    assert_contains(&s.cli(&["validate", "config.yaml"]).ok(), "providers.json: the file of 1 provider");

    // The profile's address moves.
    a.proxy.change_address();
    s.host.patch_status("ClusterProfile", "a", offer("accessProviders", "reader", &a));
    web.edit(settings("v2"));
    web.wait_ready();

    // Without the file, the older convention holds.
    let labels = json!({"x-k8s.io/cluster-profile": "a", "x-k8s.io/cluster-inventory-consumer": "fedsync"});
    s.host.apply(secret("access-to-a", labels, &[("Config", &a.kubeconfig().to_string())]));
    s.edit_config(|config| config["inventories"][0]["clusterProfiles"] = json!({"namespaces": [s.id]}));
    s.wait_member_down("b", "CredentialsUnavailable");
    web.edit(settings("v3"));
    a.wait_field("ConfigMap", "settings", "/data/value", json!("v3"));
}
