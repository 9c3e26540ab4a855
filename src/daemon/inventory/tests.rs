//! The registry against a table of events. What needs a server is in `e2e/`, and what needs workers in the simulator.

use std::{
    collections::BTreeMap,
    path::Path,
    slice,
    sync::Arc,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Membership,
    discovered::{GRACE, MEMBER_LIMIT},
    feed::InventoryFeed,
    registry::Registry,
    report::InventoryReport,
};
use crate::{
    config::{self, ClusterConfig, Credentials},
    daemon::in_use::InUse,
    model::{Meta, Refusal},
    runtime::Event,
    view::MemberView,
};

const TOKEN: &str = "hunter2";
const SECRETS: &str = "inventories: [{secrets: {namespaces: [one, two]}}]";
const CAPI: &str = "inventories: [{clusterAPI: {namespaces: [one]}}]";
const ARGO: &str = "inventories: [{argoCD: {namespaces: [one]}, allowExec: true}]";

struct Rig {
    registry: Registry,
    now: Instant,
    last: Option<(Membership, Vec<InventoryReport>)>,
}

fn in_use(text: &str) -> InUse {
    InUse::read(config::parse(text.as_bytes(), Path::new("")).unwrap().into())
}

impl Rig {
    /// Nothing is listed yet.
    fn recall(config: InUse, members: &[MemberView]) -> Self {
        let now = Instant::now();
        Self { registry: Registry::new("own".into(), config, members, now), now, last: None }
    }

    fn new(config: &str, objects: &[Value]) -> Self {
        let mut rig = Self::recall(in_use(config), &[]);
        rig.list(objects);
        rig
    }

    /// Another process, with the `MemberCluster`s that this one would have left.
    fn restart(&self, config: &str) -> Self {
        let stored = |it: &ClusterConfig| {
            let status = json!({"labels": it.cluster.labels, "origin": it.origin});
            MemberView::read(&json!({"metadata": {"name": it.cluster.name}, "status": status}))
        };
        Self::recall(in_use(config), &Vec::from_iter(self.membership().clusters().map(stored)))
    }

    fn send(&mut self, events: impl Fn(&InventoryFeed) -> Vec<Event>) {
        for feed in Vec::from_iter(self.registry.feeds().into_iter().cloned()) {
            events(&feed).into_iter().for_each(|event| self.registry.handle_event(&feed, event, self.now));
        }
        self.wait(Duration::from_millis(200));
    }

    fn list(&mut self, objects: &[Value]) {
        self.send(|feed| {
            let own = objects.iter().filter(|object| belongs(object, feed)).cloned().map(Event::Listed);
            [Event::Listing].into_iter().chain(own).chain([Event::Synced]).collect()
        });
    }

    fn tell(&mut self, event: fn(Value) -> Event, object: &Value) {
        self.send(|feed| Vec::from_iter(belongs(object, feed).then(|| event(object.clone()))));
    }

    fn fail(&mut self, code: u16) {
        self.send(|_| vec![Event::Failed(Refusal::Http { code, body: "no".into(), retry_after: None })]);
    }

    /// It is woken only when it has asked to be.
    fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(at) = self.registry.next_wakeup().filter(|at| *at <= end) {
            self.now = self.now.max(at);
            self.last = self.registry.advance(self.now).or(self.last.take());
        }
        self.now = end;
    }

    fn membership(&self) -> &Membership {
        &self.last.as_ref().unwrap().0
    }

    fn member(&self, name: &str) -> &ClusterConfig {
        self.membership().clusters().find(|it| it.cluster.name == name).unwrap()
    }

    /// Each as `name@namespace`, with the reason if it has no credentials.
    fn members(&self) -> String {
        let describe = |it: &Arc<ClusterConfig>| {
            let state = match &it.credentials {
                Credentials::Missing(failure) => format!(":{}", failure.reason),
                Credentials::Awaited => ":awaited".into(),
                _ => String::new(),
            };
            format!("{}@{}{state}", it.cluster.name, it.origin.as_ref().unwrap().namespace)
        };
        Vec::from_iter(self.membership().discovery.clusters.iter().map(describe)).join(" ")
    }

    fn refused(&self) -> String {
        let all = self.last.as_ref().unwrap().1.iter().flat_map(|report| &report.refused);
        Vec::from_iter(all.map(|it| format!("{}: {}: {}", it.object, it.reason, it.message))).join("\n")
    }

    fn is_ready(&self) -> bool {
        self.last.as_ref().unwrap().1.iter().all(InventoryReport::is_ready)
    }

    fn kubeconfig(&self, name: &str) -> Value {
        let Credentials::Listed(listed) = &self.member(name).credentials else { panic!("{}", self.members()) };
        serde_json::from_slice(&listed.content).unwrap()
    }
}

fn belongs(object: &Value, feed: &InventoryFeed) -> bool {
    let label = feed.format.selector().split('=').next().unwrap();
    (object.namespace(), &object["kind"]) == (&feed.namespace, &json!(feed.format.kind().1))
        && (label.is_empty() || object.label(label).is_some())
}

fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

fn object(kind: &str, place: &str, rest: Value) -> Value {
    let (namespace, name) = place.split_once('/').unwrap();
    merged(json!({"kind": kind, "metadata": {"namespace": namespace, "name": name}}), rest)
}

fn secret(place: &str, labels: Value, data: &[(&str, String)]) -> Value {
    let data = Value::from_iter(data.iter().map(|(key, text)| (*key, BASE64_STANDARD.encode(text))));
    object("Secret", place, json!({"metadata": {"labels": labels}, "data": data}))
}

/// No test here sends a request.
fn kubeconfig(cluster: Value, user: Value) -> String {
    let cluster = merged(json!({"server": "https://127.0.0.1:1"}), cluster);
    String::from_utf8(super::object::kubeconfig_of(cluster, merged(json!({"token": TOKEN}), user)).to_vec()).unwrap()
}

fn entry(place: &str, name: &str) -> Value {
    secret(place, json!({"fedsync.io/member": name}), &[("value", kubeconfig(json!({}), json!({})))])
}

fn cluster(name: &str, rest: Value) -> Value {
    merged(object("Cluster", &format!("one/{name}"), json!({"status": {"controlPlaneReady": true}})), rest)
}

fn cluster_secret(name: &str, of: &str) -> Value {
    let labels = json!({"cluster.x-k8s.io/cluster-name": of});
    secret(&format!("one/{name}-kubeconfig"), labels, &[("value", kubeconfig(json!({}), json!({})))])
}

fn argo(name: &str, config: &str) -> Value {
    let data = [("name", name.into()), ("server", "https://127.0.0.1:1\n".into()), ("config", config.into())];
    secret("one/cluster-1", json!({"argocd.argoproj.io/secret-type": "cluster"}), &data)
}

#[test]
fn a_member_takes_its_name_and_labels_from_the_object_and_the_inventory_wins() {
    let labels = json!({"region": "eu", "tier": "prod", "team": "a", "fedsync.io/cluster": "other"});
    let object = merged(entry("one/s", "a"), json!({"metadata": {"labels": labels}}));
    for (settings, name, expected) in [
        ("", "a", json!({"region": "eu", "tier": "prod", "team": "a"})),
        ("namePrefix: x-, labels: {tier: dev}", "x-a", json!({"region": "eu", "tier": "dev", "team": "a"})),
        ("labelKeys: [region, fedsync.io/cluster], labels: {site: s}", "a", json!({"region": "eu", "site": "s"})),
        ("labelKeys: []", "a", json!({})),
    ] {
        let rig = Rig::new(
            &format!("inventories: [{{secrets: {{namespaces: [one]}}, {settings}}}]"),
            slice::from_ref(&object),
        );
        assert_eq!(json!(rig.member(name).cluster.labels), merged(expected, json!({"fedsync.io/cluster": name})));
    }
}

#[test]
fn a_bad_entry_is_refused_alone_with_its_cause_and_no_credential() {
    let with =
        |cluster, user| secret("one/bad", json!({"fedsync.io/member": "b"}), &[("value", kubeconfig(cluster, user))]);
    let raw = |key, text: &str| secret("one/bad", json!({"fedsync.io/member": "b"}), &[(key, text.into())]);
    let exec = json!({"token": null, "exec": {"apiVersion": "v1", "command": "sh"}});
    for (allow_exec, bad, expected) in [
        (
            false,
            raw("config", TOKEN),
            "CredentialsUnavailable: Secret one/bad has no key \"value\"; its keys are [\"config\"]",
        ),
        (false, raw("value", ""), "the kubeconfig is empty"),
        (false, raw("value", &format!("users: [{{token: {TOKEN}")), "CredentialsUnavailable: Secret one/bad:"),
        (false, with(json!({}), json!({"token": null})), "the user has no credentials"),
        (false, with(json!({"server": null}), json!({})), "has no server"),
        (false, with(json!({"certificate-authority-data": "aHVudGVyMg=="}), json!({})), "holds no certificate"),
        (false, with(json!({}), exec.clone()), "only if the inventory says `allowExec: true`"),
        (false, with(json!({}), json!({"auth-provider": {"name": "oidc"}})), "allowExec"),
        (true, with(json!({}), json!({"tokenFile": "token"})), "tokenFile names a file"),
        (true, with(json!({}), json!({"client-key": "key"})), "client-key names a file"),
        (true, with(json!({}), json!({"client-certificate": "crt"})), "client-certificate names a file"),
        (true, with(json!({"certificate-authority": "ca"}), exec), "certificate-authority names a file"),
        (false, entry("one/bad", "EU_1"), "InvalidName: \"EU_1\" is not a valid name"),
        (false, entry("one/bad", ""), "InvalidName"),
        (false, entry("one/bad", "hub"), "NameTaken: the name hub belongs to an entry of `clusters`"),
    ] {
        let inventory = format!("{{secrets: {{namespaces: [one]}}, allowExec: {allow_exec}}}");
        let config = format!("clusters: [{{name: hub, inCluster: true}}]\ninventories: [{inventory}]");
        let rig = Rig::new(&config, &[bad, entry("one/good", "a")]);
        assert_eq!((rig.members().as_str(), rig.is_ready()), ("a@one", true), "{expected}");
        let refused = rig.refused();
        assert!(refused.starts_with("Secret one/bad: ") && refused.contains(expected), "{refused}");
        assert!(!refused.contains(TOKEN), "{refused}");
    }
}

#[test]
fn a_member_whose_entry_turns_bad_stays() {
    let mut rig = Rig::new(SECRETS, &[entry("one/s", "a")]);
    rig.tell(Event::Changed, &merged(entry("one/s", "a"), json!({"data": null})));
    rig.wait(2 * GRACE);
    assert_eq!((rig.members().as_str(), rig.refused().as_str()), ("a@one:CredentialsUnavailable", ""));
}

#[test]
fn the_first_to_be_admitted_keeps_a_name_across_restarts_and_until_its_grace_is_over() {
    let (first, second) = (entry("two/s", "a"), entry("one/s", "a"));
    let mut rig = Rig::new(SECRETS, slice::from_ref(&first));
    rig.tell(Event::Changed, &second);
    let mut rig = rig.restart(SECRETS);
    rig.list(&[first.clone(), second]);
    assert_eq!(rig.members(), "a@two");
    assert_eq!(rig.refused(), "Secret one/s: NameTaken: the name a belongs to Secret two/s, of the inventory secrets");

    rig.tell(Event::Deleted, &first);
    rig.wait(GRACE - Duration::from_secs(1));
    assert_eq!(rig.members(), "a@two:Unreachable");
    rig.wait(Duration::from_secs(1));
    assert_eq!((rig.members().as_str(), rig.refused().as_str()), ("a@one", ""));
}

#[test]
fn a_vanished_member_leaves_only_after_five_minutes_in_one_piece_and_only_if_that_can_be_seen() {
    let a = entry("one/s", "a");
    let mut rig = Rig::new(SECRETS, slice::from_ref(&a));
    for _ in 0..3 {
        rig.list(&[]);
        rig.wait(GRACE - Duration::from_secs(1));
        assert_eq!(rig.members(), "a@one:Unreachable");
        rig.tell(Event::Changed, &a);
        assert_eq!(rig.members(), "a@one");
    }
    rig.tell(Event::Deleted, &a);
    rig.fail(500);
    assert!(rig.is_ready(), "a dropped connection is no fault");
    rig.wait(2 * GRACE);
    assert_eq!((rig.members().as_str(), rig.is_ready()), ("a@one:Unreachable", false));
    rig.list(&[]);
    rig.wait(Duration::from_secs(3));
    assert_eq!((rig.members().as_str(), rig.is_ready()), ("", true));
}

#[test]
fn an_inventory_that_is_unknown_keeps_its_members() {
    let a = merged(entry("one/s", "a"), json!({"metadata": {"labels": {"tier": "prod"}}}));
    let mut rig = Rig::new(SECRETS, slice::from_ref(&a));
    rig.send(|_| vec![Event::Listing]);
    rig.fail(403);
    rig.wait(2 * GRACE);
    assert_eq!((rig.members().as_str(), rig.is_ready()), ("a@one", false));

    // It has another name now, too.
    let mut rig = rig.restart("inventories: [{secrets: {namespaces: [one]}, name: renamed}]");
    rig.wait(Duration::from_secs(1));
    assert!(rig.last.is_none(), "the first answers are waited for");
    rig.wait(2 * GRACE);
    assert_eq!((rig.members().as_str(), rig.is_ready()), ("a@one:awaited", false));
    rig.fail(403);
    rig.wait(2 * GRACE);
    assert_eq!((rig.members().as_str(), &*rig.member("a").cluster.labels["tier"]), ("a@one:Unreachable", "prod"));
    assert_eq!(rig.membership().discovery.unread.as_deref(), Some("renamed"));
    rig.list(&[a]);
    assert_eq!((rig.members().as_str(), rig.is_ready(), &rig.membership().discovery.unread), ("a@one", true, &None));
    assert_eq!(rig.member("a").origin.as_ref().unwrap().inventory, "renamed");
}

#[test]
fn a_member_leaves_at_once_only_if_that_was_meant() {
    let (a, b) = (entry("one/s", "a"), entry("two/s", "b"));
    let unjoined = merged(a.clone(), json!({"metadata": {"annotations": {"fedsync.io/unjoined": "true"}}}));
    let [changed, deleted] = [Event::Changed, Event::Deleted];
    for (event, object, expected) in [
        (changed, &unjoined, "b@two"),
        (deleted, &unjoined, "b@two"),
        (changed, &entry("one/s", "c"), "b@two c@one"),
        (changed, &entry("one/s", "C"), "a@one:Unreachable b@two"),
        (changed, &entry("one/s", "b"), "a@one:Unreachable b@two"),
        (deleted, &a, "a@one:Unreachable b@two"),
    ] {
        let mut rig = Rig::new(SECRETS, &[a.clone(), b.clone()]);
        rig.tell(event, object);
        assert_eq!(rig.members(), expected);
    }
    let mut rig = Rig::new(SECRETS, &[a, b]);
    rig.registry.configure(in_use("inventories: [{secrets: {namespaces: [two]}}]"), rig.now);
    rig.wait(Duration::from_millis(1));
    assert_eq!(rig.members(), "b@two");
}

#[test]
fn a_member_moves_from_the_config_file_into_a_new_inventory_without_a_gap() {
    let mut rig = Rig::new("clusters: [{name: a, inCluster: true}]", &[]);
    rig.registry.configure(in_use(SECRETS), rig.now);
    rig.wait(Duration::from_secs(1));
    assert_eq!(rig.member("a").credentials, Credentials::InCluster);
    rig.list(&[entry("one/s", "a")]);
    assert_eq!(rig.members(), "a@one");
}

#[test]
fn entries_past_the_limit_are_refused() {
    let entries = Vec::from_iter((0..=MEMBER_LIMIT).map(|n| entry(&format!("one/s{n:04}"), &format!("m{n}"))));
    let rig = Rig::new(SECRETS, &entries);
    assert_eq!(rig.membership().clusters().count(), MEMBER_LIMIT);
    assert_eq!(rig.refused(), "Secret one/s2000: TooManyMembers: the limit is 2000 members");
}

#[test]
fn a_cluster_of_cluster_api_is_a_member_from_its_first_api_server_until_its_deletion() {
    let early = json!({"status": {"controlPlaneReady": null, "phase": "Provisioned"}});
    let up = merged(early.clone(), json!({"status": {"initialization": {"controlPlaneInitialized": true}}}));
    // The kubeconfig for the people of `a` is not that of a cluster `a-user`.
    let mut rig =
        Rig::new(CAPI, &[cluster("a", early.clone()), cluster("a-user", json!({})), cluster_secret("a-user", "a")]);
    assert!(
        rig.refused().contains("Cluster one/a: Provisioning")
            && rig.refused().contains("there is no Secret one/a-user-")
    );
    rig.tell(Event::Changed, &cluster_secret("a", "a"));
    assert_eq!(rig.members(), "");
    rig.tell(Event::Changed, &cluster("a", up));
    assert_eq!(rig.members(), "a@one");
    // A restore drops the status.
    rig.tell(Event::Changed, &cluster("a", early));
    assert_eq!(rig.members(), "a@one");

    let deleting = cluster("a", json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}));
    let moving = merged(deleting.clone(), json!({"spec": {"paused": true}}));
    rig.tell(Event::Changed, &moving);
    assert!(rig.member("a").suspend);
    rig.tell(Event::Deleted, &moving);
    assert_eq!((rig.members().as_str(), rig.membership().discovery.destroyed.len()), ("a@one:Unreachable", 0));
    rig.tell(Event::Changed, &deleting);
    assert_eq!((rig.members().as_str(), rig.membership().discovery.destroyed.len()), ("", 0));
    rig.list(&[cluster_secret("a", "a")]);
    assert_eq!(rig.membership().discovery.destroyed[0].to_string(), "Cluster one/a");
    rig.tell(Event::Changed, &cluster("a", json!({})));
    assert_eq!(rig.members(), "a@one");
}

#[test]
fn a_status_that_only_churns_decides_nothing() {
    let mut rig = Rig::new(CAPI, &[cluster("a", json!({})), cluster_secret("a", "a")]);
    rig.last = None;
    rig.tell(Event::Changed, &cluster("a", json!({"status": {"workers": {"replicas": 9}}})));
    assert!(rig.last.is_none());
}

#[test]
fn argo_cds_settings_become_a_kubeconfigs() {
    let tls = json!({"insecure": true, "serverName": "api"});
    let config = json!({"bearerToken": TOKEN, "tlsClientConfig": tls, "proxyUrl": "http://127.0.0.1:2", "future": 1});
    let read = |config: Value| Rig::new(ARGO, &[argo("a\n", &config.to_string())]).kubeconfig("a");
    let plain = read(config.clone());
    let cluster = ["server", "insecure-skip-tls-verify", "tls-server-name", "proxy-url"]
        .map(|key| &plain["clusters"][0]["cluster"][key]);
    assert_eq!(json!(cluster), json!(["https://127.0.0.1:1", true, "api", "http://127.0.0.1:2"]));
    assert_eq!(plain["users"][0]["user"]["token"], TOKEN);

    let user = |patch| read(merged(config.clone(), patch))["users"][0]["user"].take();
    let exec = user(json!({"execProviderConfig": {"apiVersion": "v", "command": "c", "env": {"A": "1"}}}));
    assert_eq!((&exec["token"], &exec["exec"]["env"]), (&Value::Null, &json!([{"name": "A", "value": "1"}])));
    let aws = user(json!({"awsAuthConfig": {"clusterName": "n", "roleARN": "r", "profile": ""}}));
    assert_eq!(aws["exec"]["args"], json!(["aws", "--cluster-name", "n", "--role-arn", "r"]));

    for (name, config, expected) in [
        ("in-cluster", r#"{"tlsClientConfig": {"insecure": false}}"#, "holds no credentials"),
        ("arn:aws:eks:eu-west-1:1:cluster/a", "{}", "InvalidName"),
        ("a", r#"{"bearerToken": hunter2}"#, "is not JSON, at line 1 and column 17"),
        ("a", r#""hunter2""#, "not a JSON object"),
        ("a", r#"{"tlsClientConfig": {"insecure": "hunter2"}}"#, "tlsClientConfig.insecure has the wrong type"),
    ] {
        let refused = Rig::new(ARGO, &[argo(name, config)]).refused();
        assert!(refused.contains(expected) && !refused.contains(TOKEN), "{refused}");
    }
    let nameless = merged(argo("a", &config.to_string()), json!({"data": {"name": null}}));
    assert!(Rig::new(ARGO, &[nameless]).refused().contains("has no key \"name\""));
}

#[test]
fn a_profile_runs_only_what_the_providers_file_says() {
    let extension = |name: &str, value| json!({"name": format!("clusterprofiles.multicluster.x-k8s.io/exec/{name}"), "extension": value});
    let extensions = [
        extension("additional-args", json!(["--more"])),
        extension("additional-envs", json!({"A": "its", "B": "its"})),
    ];
    let offer = |name: &str, port: u16| json!({"name": name, "cluster": {"server": format!("https://127.0.0.1:{port}"), "extensions": extensions}});
    let status =
        json!({"accessProviders": [offer("second", 1), offer("first", 2)], "credentialProviders": [offer("first", 3)]});
    let run = |policies: Value, status: &Value| {
        let exec = |command| json!({"apiVersion": "v", "command": command, "args": ["get"], "env": [{"name": "A", "value": "own"}]});
        let first = merged(json!({"name": "first", "execConfig": exec("one")}), policies);
        let file = json!({"providers": [first, {"name": "second", "execConfig": exec("two")}]});
        let providers = Ok(config::parse_providers(file.to_string().as_bytes(), Path::new("")).unwrap());
        let config = in_use("inventories: [{clusterProfiles: {namespaces: [one], providersFile: not-there}}]");
        let mut rig =
            Rig::recall(InUse { providers: BTreeMap::from([("not-there".into(), providers.into())]), ..config }, &[]);
        rig.list(&[object("ClusterProfile", "one/a", json!({"status": status}))]);
        rig
    };
    for (args, envs, expected) in [
        ("Ignore", "Ignore", r#"["get"] ["own"]"#),
        ("Append", "AppendIfNotExists", r#"["get", "--more"] ["own", "its"]"#),
        ("", "Replace", r#"["get"] ["its", "its"]"#),
    ] {
        let policies = json!({"profileSourcedCLIArgsPolicy": args, "profileSourcedEnvVarsPolicy": envs});
        let kubeconfig = run(policies, &status).kubeconfig("a");
        let (exec, server) = (&kubeconfig["users"][0]["user"]["exec"], &kubeconfig["clusters"][0]["cluster"]["server"]);
        assert_eq!((exec["command"].as_str(), server.as_str()), (Some("one"), Some("https://127.0.0.1:2")));
        let values = Value::from_iter(exec["env"].as_array().unwrap().iter().map(|it| it["value"].clone()));
        assert_eq!(format!("{} {values}", exec["args"]).replace(',', ", "), expected);
    }
    let with_file = merged(offer("first", 1), json!({"cluster": {"certificate-authority": "ca.crt"}}));
    for (status, expected) in [
        (json!({}), "Provisioning: it has no access provider yet"),
        (merged(status, json!({"conditions": [{"type": "ControlPlaneHealthy", "status": "False"}]})), "Provisioning"),
        (json!({"accessProviders": [offer("third", 1)]}), "has none of its access providers, which are [\"third\"]"),
        (json!({"accessProviders": [with_file]}), "certificate-authority names a file"),
    ] {
        let refused = run(json!({}), &status).refused();
        assert!(refused.contains(expected), "{refused}");
    }
}
