//! `join --agent` and `unjoin` for it, with real RBAC. Only the last runs an agent: the others write what one would.

use base64::prelude::*;
use fedsync_e2e::*;

use crate::deploy_support::{may, read};

const HOME: &str = "fedsync-member";
const LEASES: &str = "coordination.k8s.io/leases";
const DAY: i64 = 24 * 3600;

/// The member is joined under the scenario's id, since a shared host never finishes deleting a namespace.
struct Site {
    s: Scenario,
    /// In the account's namespace.
    member: Api,
    /// The member's namespace on the host.
    desk: Api,
    _link: Link,
}

impl Site {
    fn new(cluster: &Cluster) -> Self {
        let s = Scenario::new(&[]);
        let link = s.link("edge", cluster);
        Self { member: link.within(HOME), desk: s.host.within(&format!("{HOME}-{}", s.id)), s, _link: link }
    }

    fn run(&self, command: &str, flags: &[&str]) -> Output {
        let context = ["--member-context", "edge"];
        let has_place = flags.contains(&"--host-only") || flags.contains(&context[0]);
        let words = [command, &self.s.id, "-n", &self.s.id];
        self.s.cli(&[&words[..], if has_place { &[] } else { &context }, flags].concat())
    }

    fn join(&self, flags: &[&str]) -> Output {
        self.run("join", &[&["--agent"], flags].concat())
    }

    fn kubeconfig(&self) -> Value {
        kubeconfig_in(&self.member.get("Secret", "fedsync-host"), "kubeconfig")
    }

    fn agent(&self) -> Api {
        self.desk.with_token(token_of(&self.kubeconfig()))
    }

    /// What the daemon puts into the namespace, created by `client`.
    fn fill(&self, client: &Api) {
        for (name, part) in [("orders-0", "orders"), ("summary", "report"), ("report-7", "report")] {
            client.create(secret(name, json!({"fedsync.io/agent-part": part})));
        }
        client.create(lease("agent"));
    }

    /// The `MemberCluster` of a member whose agent has been heard.
    fn report(&self, reason: &str) {
        let (host, name) = (&self.s.host, &self.s.id);
        host.apply(manifest("fedsync.io/v1alpha1", "MemberCluster", name, json!({"spec": {}})));
        let ready = json!({
            "type": "Ready", "status": if reason == "Ready" { "True" } else { "False" }, "reason": reason,
            "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let status = json!({
            "conditions": [ready],
            "uid": self.member.uid("Namespace", "kube-system"),
            "labels": {"fedsync.io/cluster": name, "tier": "edge"},
            "agent": {"id": "lease-uid", "version": "0.9.1"},
        });
        host.patch_status("MemberCluster", name, status);
    }

    fn removed(&self) -> Value {
        self.s.host.get("MemberCluster", &self.s.id)["metadata"]["annotations"]["fedsync.io/agent-removed"].take()
    }
}

fn kubeconfig_in(secret: &Value, key: &str) -> Value {
    serde_json::from_slice(&BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap()).unwrap()
}

fn token_of(kubeconfig: &Value) -> &str {
    text(&kubeconfig["users"][0]["user"]["token"])
}

fn life(kubeconfig: &Value) -> i64 {
    let claims = token::claims(token_of(kubeconfig));
    claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap()
}

fn secret(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": labels}})
}

fn lease(name: &str) -> Value {
    manifest("coordination.k8s.io/v1", "Lease", name, json!({"spec": {}}))
}

fn names(client: &Api, kind: &str) -> Vec<String> {
    client.list(kind).iter().map(|it| text(&it["metadata"]["name"]).to_owned()).collect()
}

/// A client of the ServiceAccount in the namespace of `admin`.
fn signed_in(admin: &Api, account: &str) -> Api {
    let path = format!("{}/token", admin.path("ServiceAccount", account));
    admin.with_token(text(&admin.request("POST", &path, Some(&json!({"spec": {}}))).ok()["status"]["token"]))
}

#[track_caller]
fn wait_revoked(client: &Api) {
    eventually("the token to be revoked", || client.request("GET", "/api", None).code == 401);
}

#[test]
fn the_agent_reaches_only_its_own_orders_and_reports() {
    let site = Site::new(&Cluster::start_bare(&[]));
    let (s, desk) = (&site.s, &site.desk);
    // The chart's Deployment names the daemon's account.
    s.host.create(manifest("v1", "ServiceAccount", "own", json!({})));
    let labels = json!({"app.kubernetes.io/name": "fedsync"});
    let pod = json!({"serviceAccountName": "own", "containers": [{"name": "fedsync", "image": "fedsync"}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    s.host.create(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "own", "labels": labels}, "spec": spec}));

    let joined = site.join(&["-l", "region=eu"]);
    let kubeconfig = site.kubeconfig();
    assert_contains(&joined.stderr, "the host's address is a loopback one");
    assert!(!joined.stderr.contains(token_of(&kubeconfig)));
    assert_eq!(yaml_documents(&joined.ok())[0], json!([{"name": s.id, "agent": true, "labels": {"region": "eu"}}]));
    let renewal = json!([{"name": "fedsync.io/renew-token", "extension": {"ttl": "720h"}}]);
    assert_eq!((life(&kubeconfig), &kubeconfig["users"][0]["user"]["extensions"]), (30 * DAY, &renewal));
    let noted = desk.get("Secret", "joined")["metadata"]["annotations"]["fedsync.io/joined-cluster"].take();
    assert_eq!(noted, site.member.uid("Namespace", "kube-system"));

    // Another member, whose side of the host is applied by hand.
    let name = format!("{}-b", s.id);
    let by_hand = read("config/agent/host.yaml").replace("MEMBER_NAME", &name).replace("MEMBER_UID", "other");
    yaml_documents(&by_hand).into_iter().for_each(|object| drop(s.host.create(object)));
    let other = s.host.within(&format!("{HOME}-{name}"));
    site.fill(&other);

    let daemon = signed_in(&s.host, "own").within(&desk.namespace);
    eventually("the daemon to be let in", || may(&daemon, "create", "secrets", ""));
    site.fill(&daemon);
    let agent = site.agent();
    let verbs = |client: &Api, resource: &str, name: &str| {
        let all = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
        Vec::from_iter(all.into_iter().filter(|verb| may(client, verb, resource, name))).join(" ")
    };
    assert_eq!(verbs(&daemon, "secrets", ""), "get list watch create patch delete");
    assert_eq!(verbs(&daemon, LEASES, ""), "get list watch create");
    assert_eq!(verbs(&agent, "secrets", "orders-0"), "get list watch");
    assert_eq!(verbs(&agent, "secrets", "summary"), "get list watch patch");
    assert_eq!([verbs(&agent, LEASES, "agent"), verbs(&agent, LEASES, "other")], ["get patch", ""]);

    let edit = json!({"metadata": {"labels": {"a": "b"}}});
    let patch = |client: &Api, kind, name| client.request("PATCH", &client.path(kind, name), Some(&edit)).code;
    let objects = [("Secret", "report-7"), ("Lease", "agent"), ("Secret", "orders-0"), ("Secret", "joined")];
    assert_eq!(objects.map(|(kind, name)| patch(&agent, kind, name)), [200, 200, 403, 403]);
    // An apply of a report that is not there would be a create.
    assert_eq!(
        [agent.try_create(secret("new", json!({}))).code, agent.try_apply(secret("report-0", json!({}))).code],
        [403; 2]
    );
    let elsewhere = agent.within(&other.namespace);
    assert_eq!(objects.map(|(kind, name)| patch(&elsewhere, kind, name)), [403; 4]);
    assert_eq!(objects.map(|(kind, name)| elsewhere.request("GET", &other.path(kind, name), None).code), [403; 4]);
    let renew = |client: &Api| {
        client.request("POST", &format!("{}/token", client.path("ServiceAccount", "agent")), Some(&json!({}))).code
    };
    assert_eq!([renew(&agent), renew(&elsewhere), renew(&daemon)], [201, 403, 403]);
    // Elsewhere it has the rules that every account has, and so none across the cluster either.
    let rules = |client: &Api, namespace: &str| {
        let (path, review) =
            ("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", json!({"spec": {"namespace": namespace}}));
        let reply = client.request("POST", path, Some(&review)).ok();
        std::collections::BTreeSet::from_iter(items(&reply["status"]["resourceRules"]).iter().map(Value::to_string))
    };
    s.host.create(manifest("v1", "ServiceAccount", "nobody", json!({})));
    for namespace in [&other.namespace, &s.id] {
        assert_eq!(rules(&agent, namespace), rules(&signed_in(&s.host, "nobody"), namespace));
    }

    let pod = signed_in(&site.member, "fedsync");
    assert_eq!(
        [verbs(&pod, "secrets", ""), verbs(&pod, LEASES, "")],
        ["get list create patch delete", "get create update"]
    );
    assert!(
        may(&pod.within("default"), "create", "configmaps", "") && !may(&pod.within("default"), "get", "secrets", "")
    );
    assert_eq!([names(&site.member, "Secret"), names(&site.member, "Role")], [["fedsync-host"], ["fedsync-agent"]]);
}

#[test]
fn joining_again_keeps_what_was_chosen_and_another_cluster_needs_overwrite() {
    let site = Site::new(&Cluster::start_bare(&[]));
    let (s, desk) = (&site.s, &site.desk);
    assert_contains(&site.join(&["--register"]).err(), "cannot be used with");
    assert_contains(&site.join(&["--token-ttl", "0"]).err(), "must expire");
    assert_contains(&site.join(&["--daemon-account", "a/b/c"]).err(), "not the name of a ServiceAccount");
    assert_contains(&site.run("join", &["--daemon-user", "me"]).err(), "--agent");
    assert_contains(&s.cli(&["join", "a.b", "--agent", "--member-context", "edge"]).err(), "cannot have an agent");
    s.host.add_namespace(&desk.namespace).create(secret("someones", json!({})));
    assert_contains(&site.join(&[]).err(), "/someones; move that elsewhere");
    assert!(!site.member.exists("Namespace", HOME));
    desk.delete("Secret", "someones");

    let subjects = || desk.get("RoleBinding", "fedsync-daemon")["subjects"].take();
    assert_contains(&site.join(&[]).stderr, "fedsync is taken to run as");
    assert_eq!(subjects(), json!([{"kind": "ServiceAccount", "namespace": s.id, "name": "fedsync"}]));
    let server = format!("https://{}", s.host.proxy.address());
    site.join(&["--daemon-user", "me", "--daemon-account", "a/b", "--token-ttl", "2d", "--server", &server]).ok();
    let (chosen, first, account) = (subjects(), site.kubeconfig(), desk.uid("ServiceAccount", "agent"));
    assert_eq!(Vec::from_iter(items(&chosen).iter().map(|it| text(&it["name"]))), ["b", "me"]);
    desk.patch("Role", "fedsync-agent", json!({"rules": []}));
    site.join(&[]).ok();
    let second = site.kubeconfig();
    assert_eq!((subjects(), life(&second), desk.uid("ServiceAccount", "agent")), (chosen, 2 * DAY, account));
    assert!(second["clusters"][0]["cluster"]["server"] == server && token_of(&first) != token_of(&second));

    // The host comes back empty.
    desk.delete("Secret", "joined");
    desk.delete("ServiceAccount", "agent");
    site.join(&[]).ok();
    let former = site.agent();
    assert_eq!(names(&former, "Secret"), ["joined"]);

    // Neither another name nor another host takes the agent's place by accident.
    assert_contains(&s.cli(&["join", "typo", "--agent", "--member-context", "edge"]).err(), "is for the member t");
    s.link("second", &Cluster::start_bare(&[]));
    assert_contains(&site.join(&["--context", "second"]).err(), "of another host");

    assert_contains(&site.join(&["--member-context", "second"]).err(), "belongs to another cluster");
    site.join(&["--member-context", "second", "--overwrite"]).ok();
    wait_revoked(&former);
    let heir = kubeconfig_in(&s.member("second").within(HOME).get("Secret", "fedsync-host"), "kubeconfig");
    assert_eq!(names(&desk.with_token(token_of(&heir)), "Secret"), ["joined"]);

    assert_contains(&site.run("unjoin", &[]).err(), "not the cluster whose agent was joined");
    assert_contains(&site.run("unjoin", &["--host-only"]).stderr, "goes on repairing from its last orders");
    assert!(desk.list("Secret").is_empty() && s.member("second").within(HOME).exists("Secret", "fedsync-host"));
    assert!(desk.get("Namespace", &desk.namespace)["metadata"]["deletionTimestamp"].is_null(), "join did not make it");
    // What is left in the member says whose it is.
    site.run("unjoin", &["--member-context", "second"]).ok();
    assert!(!s.member("second").within(HOME).exists("ServiceAccount", "fedsync"));
}

#[test]
fn unjoin_clears_both_sides_whatever_the_agent_wrote_and_can_be_repeated() {
    let site = Site::new(&Cluster::start());
    let (s, desk, member) = (&site.s, &site.desk, &site.member);
    site.join(&[]).ok();
    site.fill(desk);
    site.report("Ready");
    let agent = site.agent();
    let labels = json!({"fedsync.io/agent-part": null, "fedsync.io/federation": "x"});
    for (kind, name) in [("Secret", "summary"), ("Lease", "agent")] {
        agent.patch(kind, name, json!({"metadata": {"finalizers": ["example.com/stay", "orphan"], "labels": labels}}));
    }
    member.create(secret("kept", json!({"fedsync.io/agent": s.id})));
    member.create(lease(&format!("fedsync-agent-{}", s.id)));
    let copy = merged(config_map("settings", "v1"), json!({"metadata": {"labels": {"fedsync.io/federation": s.id}}}));
    member.within(&s.id).create(copy);

    // It is cut short on the host, when the member is done.
    let through_proxy = s.host.kubeconfig_path.to_string_lossy();
    let admin = s.admin_kubeconfig();
    let refusal =
        s.host.proxy.refuse(|it| it.method == "DELETE" && it.path.contains("/leases/"), 403, "Forbidden", "no");
    let flags = ["--kubeconfig", &through_proxy, "--member-kubeconfig", &admin.to_string_lossy()];
    assert_contains(&site.run("unjoin", &flags).err(), "cannot delete Lease/agent");
    refusal.release();
    assert_eq!(site.removed(), "lease-uid");
    let done = site.run("unjoin", &[]);
    assert_contains(&done.stderr, "helm uninstall fedsync-agent --kube-context edge --namespace fedsync-member");
    assert_contains(&done.ok(), "is unjoined");

    for kind in ["Secret", "Lease", "ServiceAccount", "Role", "RoleBinding"] {
        assert_eq!(names(desk, kind), [""; 0], "{kind}");
    }
    assert!(desk.get("Namespace", &desk.namespace)["metadata"]["deletionTimestamp"].is_string());
    member.wait_gone("Namespace", HOME);
    assert!(!names(member, "ClusterRoleBinding").iter().any(|name| name.starts_with("fedsync")));
    assert!(member.within(&s.id).exists("ConfigMap", "settings"));
    wait_revoked(&agent);
    assert_contains(&site.run("unjoin", &[]).ok(), "is not joined");
}

#[test]
fn a_member_moves_to_an_agent_and_back_with_its_account() {
    let site = Site::new(&Cluster::start());
    let (s, desk, member) = (&site.s, &site.desk, site.member.within("own"));
    // A namespace that is someone else's stays, so this host can take the agent again.
    s.host.add_namespace(&desk.namespace);
    let pushed = format!("{}-kubeconfig", s.id);
    site.run("join", &["--member-namespace", "own", "--role", "apps"]).ok();
    let account = member.uid("ServiceAccount", "fedsync");
    let host_in_member = member.with_token(token_of(&kubeconfig_in(&s.host.get("Secret", &pushed), "value")));
    site.report("Ready");

    let moved = site.join(&[]);
    assert_contains(&moved.stderr, "--only push");
    assert_eq!(yaml_documents(&moved.ok())[0][0]["labels"], json!({"tier": "edge"}));
    assert_eq!(names(&member, "Secret"), ["fedsync-host", "fedsync-token"]);
    let only_push = site.run("unjoin", &["--only", "push"]);
    assert!(!only_push.stderr.contains("warning"), "{}", only_push.stderr);
    assert!(!s.host.exists("Secret", &pushed) && desk.exists("ServiceAccount", "agent") && site.removed().is_null());
    assert_eq!(names(&member, "Secret"), ["fedsync-host"]);
    let again = site.run("unjoin", &["--only", "push"]);
    assert!(again.code != 0 && again.stderr.contains("so no token was revoked"), "{}", again.stderr);

    site.run("join", &["--token-ttl", "1h"]).ok();
    assert_contains(&site.run("unjoin", &["--only", "push"]).stderr, "bound token works until it expires");
    assert_eq!(names(&member, "RoleBinding"), ["fedsync-agent"]);
    wait_revoked(&host_in_member);

    site.run("join", &[]).ok();
    member.create(secret("kept", json!({"fedsync.io/agent": s.id})));
    // The role `apps` lets an agent go on without its own, so the host must not be told that it is gone.
    let name = format!("fedsync-agent-{}", s.id);
    member.create(merged(lease(&name), json!({"spec": {"holderIdentity": "pod"}})));
    let refused = std::thread::scope(|scope| {
        let unjoin = scope.spawn(|| site.run("unjoin", &["--only", "agent"]));
        eventually("unjoin to end", || {
            let spec = json!({"holderIdentity": "pod", "renewTime": format!("{:.6}", jiff::Timestamp::now())});
            member.patch("Lease", &name, json!({"spec": spec}));
            unjoin.is_finished()
        });
        unjoin.join().unwrap()
    });
    assert_contains(&refused.err(), "the agent still runs");
    assert!(site.removed().is_null() && desk.exists("ServiceAccount", "agent") && member.exists("Secret", "kept"));
    site.run("unjoin", &["--only", "agent"]).ok();
    assert_eq!((site.removed(), member.uid("ServiceAccount", "fedsync")), (json!("lease-uid"), account));
    assert_eq!(names(&member, "Secret"), ["fedsync-token"]);
    let pod = signed_in(&member, "fedsync");
    assert!(may(&pod.within("default"), "create", "secrets", "") && !member.exists("Lease", &name));
    assert!(s.host.exists("Secret", &pushed) && !desk.exists("ServiceAccount", "agent"));

    site.join(&[]).ok();
    assert!(site.removed().is_null());
    site.run("unjoin", &[]).ok();
    assert!(!s.host.exists("Secret", &pushed) && desk.list("Secret").is_empty());
    member.wait_gone("Namespace", "own");
}

#[test]
fn the_commands_show_an_agent_and_need_no_credentials_for_its_member() {
    let site = Site::new(&Scenario::shared_cluster(0));
    let s = &site.s;
    site.report("Unreachable");
    assert_contains(&s.cli(&["status"]).ok(), "0.9.1");
    let explained = s.cli(&["explain", &format!("mc/{}", s.id)]).ok();
    assert!(
        explained.contains("0.9.1") && explained.contains("--agent") && !explained.contains("kubeconfig"),
        "{explained}"
    );

    s.configure(json!({"clusters": [{"name": s.id, "agent": true}]}));
    let spec = json!({"placement": {"clusters": [s.id]}, "resources": [config_map("settings", "v1")]});
    let source = manifest("fedsync.io/v1alpha1", "FederatedResource", "web", json!({"spec": spec}));
    s.write_file("web.json", source.to_string().as_bytes());
    assert_contains(&s.cli(&["validate", "config.yaml", "web.json"]).ok(), "the config of 1 cluster is valid");
    assert_contains(&s.cli(&["rbac", "-f", "web.json", "--context", "host", "--member", &s.id]).ok(), "configmaps");
    let diff = s.cli(&["diff", "-f", "web.json", "--config", "config.yaml"]);
    assert_eq!(diff.code, 1, "{}", diff.stderr);
    assert_contains(&diff.stdout, "+ create ConfigMap/settings");
    assert_contains(&diff.stdout, "has an agent and was not asked");
    assert_contains(&diff.stderr, "in place of `agent: true`");
}

#[test]
fn a_joined_agent_runs_on_what_join_made_renews_its_token_and_is_unjoined() {
    let site = Site::new(&Cluster::start_bare(&[]));
    let (s, name) = (&site.s, &site.s.id);
    let entry = yaml_documents(&site.join(&["--daemon-user", &s.host.identity.user()]).ok()).remove(0);
    s.configure(json!({"clusters": entry}));
    s.host.identity.set_rules(&[rule(&["fedsync.io", "apiextensions.k8s.io"], &["*"], &["*"])]);

    // No server issues a token for days and then lets them pass, so the file gets one that is twenty days old.
    let (joined, port) = (site.kubeconfig(), Port::reserve());
    let with_life =
        |life| joined.to_string().replace(token_of(&joined), &token::aged(token_of(&joined), 20 * DAY, life));
    let mut command = fedsync();
    command.args(["agent", "--name", name, "--listen", &port.address().to_string()]).env("POD_NAME", "pod");
    let own = signed_in(&site.member, "fedsync").direct_kubeconfig("edge").to_string();
    command.arg("--kubeconfig").arg(s.write_file("own.kubeconfig", own.as_bytes()));
    let first = with_life(30 * DAY);
    command.arg("--host-kubeconfig").arg(s.write_file("joined.kubeconfig", first.as_bytes()));
    let (_daemon, mut agent) = (s.start(), Daemon::spawn(command, port));
    let web = s.federate("web", json!({"resources": [config_map("web", "v1")]}));
    web.wait_synced();
    let kept = site.member.wait_exists("Secret", &format!("fedsync-agent-{name}.token"));
    let renewed = String::from_utf8(BASE64_STANDARD.decode(text(&kept["data"]["token"])).unwrap()).unwrap();
    let claims = token::claims(&renewed);
    assert!(claims["exp"].as_i64().unwrap() > jiff::Timestamp::now().as_second() + 29 * DAY, "{claims}");
    assert!(!agent.logs().contains(&renewed));

    // The kept token serves after a restart, whatever has become of the file's.
    let proxy = &s.host.proxy;
    let mut through_proxy: Value = serde_json::from_str(&first).unwrap();
    through_proxy["clusters"][0]["cluster"] = s.host.kubeconfig()["clusters"][0]["cluster"].take();
    s.write_file("joined.kubeconfig", through_proxy.to_string().as_bytes());
    let stale = format!("Bearer {}", token_of(&through_proxy));
    let refusal = proxy.refuse(move |request| request.header("authorization") == stale, 401, "Unauthorized", "expired");
    agent.restart();
    web.edit(json!({"resources": [config_map("web", "v2")]}));
    web.wait_synced();
    assert!(!proxy.matching(|request| request.header("authorization").ends_with(&renewed)).is_empty());
    refusal.release();

    site.run("unjoin", &[]).ok();
    s.wait_member_down(name, "CredentialsUnavailable");
    s.unregister(name);
    s.host.wait("MemberCluster", name, |member| member["status"]["agent"].is_null());
    assert_eq!(site.member.within(name).get("ConfigMap", "web")["data"]["value"], "v2");
}
