//! `join` and `unjoin`, each on a member of its own, since they change its roles.

use base64::prelude::*;
use fedsync_e2e::*;

use crate::{deploy_support::may, inventory_support::listed, reload_credentials::settings};

const RBAC: &str = "rbac.authorization.k8s.io";
const HOME: &str = "fedsync-member";

fn with_member() -> (Scenario, Link) {
    let s = listed("secrets", &[]);
    let member = s.link("eu", &Cluster::start());
    (s, member)
}

fn join(s: &Scenario, flags: &[&str]) -> Output {
    s.cli(&[&["join", "eu", "--member-context", "eu", "-n", &s.id], flags].concat())
}

fn stored(s: &Scenario) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(&s.host.get("Secret", "eu-kubeconfig")["data"]["value"])).unwrap())
        .unwrap()
}

fn stored_token(s: &Scenario) -> String {
    text(&yaml_documents(&stored(s))[0]["users"][0]["user"]["token"]).into()
}

/// Waits until the stored token has this right, or lacks it.
#[track_caller]
fn wait_right(s: &Scenario, member: &Api, verb: &str, resource: &str, expected: bool) {
    let account = member.with_token(&stored_token(s));
    eventually(&format!("{verb} {resource} to be {expected}"), || may(&account, verb, resource, "") == expected);
}

fn binding(kind: &str, name: &str, role: &str, accounts: &[(&str, &str)]) -> Value {
    let subject =
        |(namespace, name): &(&str, &str)| json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
    let rest = json!({"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}, "subjects": Value::from_iter(accounts.iter().map(subject))});
    manifest(&format!("{RBAC}/v1"), kind, name, rest)
}

#[test]
fn one_command_joins_and_joining_again_widens_only_what_a_flag_asks_for() {
    let (s, member) = with_member();
    let _daemon = s.start();
    s.host.wait_exists("MemberInventory", "secrets");
    let address = format!("https://{}", member.proxy.address());
    let first = join(&s, &["--register", "-l", "region=eu", "--server", &address]);
    assert_contains(&first.stderr, "eu is a member, and Ready");
    assert_eq!(first.ok(), "");
    s.federate("web", settings("v1")).wait_ready();
    wait_right(&s, &member, "list", "secrets", false);

    // As the manual advises, the writer's role is bound in single namespaces. Then the token is revoked.
    member.delete("ClusterRoleBinding", "fedsync-writer");
    member.apply(binding("RoleBinding", "confined", "fedsync-writer", &[(HOME, "fedsync")]));
    for kind in ["Secret/fedsync-token", "ServiceAccount/fedsync"] {
        s.kubectl(&["--context", "eu", "-n", HOME, "delete", kind]).ok();
        join(&s, &[]).ok();
        assert!(!member.exists("ClusterRoleBinding", "fedsync-writer"));
    }
    wait_right(&s, &member.within("default"), "create", "configmaps", false);
    assert_eq!(s.wait_member_ready("eu")["status"]["labels"]["region"], "eu");
    assert_contains(&stored(&s), &address);

    join(&s, &["--role", "apps"]).ok();
    s.federate("app", json!({"resources": crate::cli_rbac::application()})).wait_synced();
    wait_right(&s, &member, "create", &format!("{RBAC}/clusterrolebindings"), false);
    join(&s, &["--role", "admin"]).ok();
    wait_right(&s, &member, "create", &format!("{RBAC}/clusterrolebindings"), true);
    assert_contains(&join(&s, &["--cluster-role", "view"]).stderr, "also keeps the role cluster-admin");
    member.delete("ClusterRoleBinding", "fedsync-view");
    join(&s, &["--role", "workloads"]).ok();
    wait_right(&s, &member, "list", "secrets", false);

    assert_contains(&join(&s, &["--member-namespace", "other"]).err(), "give --role, or unjoin it first");
    assert_contains(&join(&s, &["-l", "fedsync.io/x=y"]).err(), "would be dropped");
    assert_contains(&join(&s, &["--token-ttl", "5m"]).err(), "10m");

    // Both commands follow a rename. The namespace that is on its way out is waited for.
    s.host.patch("Secret", "eu-kubeconfig", json!({"metadata": {"labels": {"fedsync.io/member": "eu-2"}}}));
    s.wait_member_ready("eu-2");
    for command in ["join", "unjoin"] {
        s.cli(&[command, "eu-2", "--member-context", "eu", "-n", &s.id]).ok();
    }
    assert!(!s.host.exists("Secret", "eu-kubeconfig") && !s.host.exists("Secret", "eu-2-kubeconfig"));
    s.wait_member_down("eu-2", "Unregistered");
    assert_contains(&join(&s, &["--register"]).stderr, "may write configmaps");
}

#[test]
fn unjoin_leaves_every_copy_and_all_that_another_host_needs() {
    let (s, member) = with_member();
    s.link("us", &Scenario::shared_cluster(0));
    let _daemon = s.start();
    s.host.wait_exists("MemberInventory", "secrets");
    join(&s, &["--register", "--cluster-role", "cluster-admin", "--create-namespaces"]).ok();
    // Another host, whose Secret no inventory follows.
    let elsewhere = s.host.add_namespace(&format!("{}-other", s.id)).namespace.clone();
    let other = ["eu", "--member-context", "eu", "-n", &elsewhere];
    s.cli(&[&["join"], &other[..], &["--member-namespace", "other"]].concat()).ok();
    member.apply(binding("ClusterRoleBinding", "shared", "view", &[(HOME, "fedsync"), ("default", "default")]));
    let copies = [config_map("settings", "v1"), binding("RoleBinding", "federated", "view", &[(HOME, "fedsync")])];
    let web = s.federate("web", json!({"resources": copies}));
    web.wait_ready();
    let token = stored_token(&s);

    let unjoin = |flags: &[&str]| s.cli(&[&["unjoin", "eu", "-n", &s.id], flags].concat());
    assert_contains(&unjoin(&["--member-context", "us"]).err(), "not the cluster that was joined");
    assert_contains(&s.cli(&["unjoin", "typo", "--member-context", "eu", "-n", &s.id]).err(), "nothing was changed");
    assert_contains(&unjoin(&["--member-namespace", "other"]).err(), "is for the account in fedsync-member");
    unjoin(&[]).ok();
    s.wait_member_down("eu", "Unregistered");
    member.wait_gone("Namespace", HOME);
    eventually("the token to be revoked", || member.with_token(&token).request("GET", "/api", None).code == 401);
    let own = |kind| {
        Vec::from_iter(
            member
                .list(kind)
                .iter()
                .map(|it| text(&it["metadata"]["name"]).to_owned())
                .filter(|it| it.starts_with("fedsync")),
        )
    };
    assert_eq!(own("ClusterRoleBinding"), ["fedsync-observer-other", "fedsync-writer-other"]);
    assert_eq!(own("ClusterRole"), ["fedsync-observer", "fedsync-writer"]);
    assert_eq!(items(&member.get("ClusterRoleBinding", "shared")["subjects"]).len(), 1);
    assert!(member.exists("ConfigMap", "settings") && member.exists("RoleBinding", "federated"));
    assert!(!s.host.exists("Secret", "eu-kubeconfig") && member.exists("ClusterRole", "cluster-admin"));
    assert_contains(&unjoin(&[]).ok(), "is not joined");

    member.within("other").apply(config_map("someones", "v1"));
    assert_contains(&s.cli(&[&["unjoin"], &other[..]].concat()).stderr, "stays: it holds ConfigMap/someones");
    assert_eq!((own("ClusterRole"), own("ClusterRoleBinding")), (vec![], vec![]));

    // It is a first join again.
    join(&s, &["--register"]).ok();
    web.edit(settings("v2"));
    member.wait_field("ConfigMap", "settings", "/data/value", json!("v2"));
    unjoin(&["--host-only"]).ok();
    s.wait_member_down("eu", "Unregistered");
    assert!(member.within(HOME).exists("ServiceAccount", "fedsync"));
}

#[test]
fn a_token_with_a_short_life_is_renewed_across_a_restart() {
    let (s, member) = with_member();
    let address = format!("https://{}", member.proxy.address());
    join(&s, &["--register", "--server", &address]).ok();
    join(&s, &["--token-ttl", "10m"]).ok();
    join(&s, &[]).ok();
    assert!(!member.within(HOME).exists("Secret", "fedsync-token"), "the token that does not expire is left");
    let life =
        |token: &str| token::claims(token)["exp"].as_i64().unwrap() - token::claims(token)["iat"].as_i64().unwrap();
    assert_eq!(life(&stored_token(&s)), 600);
    // No server issues a token for less, so time is made to have passed.
    let age = |seconds| {
        let aged = token::aged(&stored_token(&s), seconds, 600);
        s.host.patch(
            "Secret",
            "eu-kubeconfig",
            json!({"stringData": {"value": stored(&s).replace(&stored_token(&s), &aged)}}),
        );
        aged
    };
    let wait_renewed = |old: &str| {
        eventually("a new token", || stored_token(&s) != old);
        let new = format!("Bearer {}", stored_token(&s));
        eventually("its use", || !member.proxy.matching(|it| it.header("authorization") == new).is_empty());
        assert_eq!(life(&stored_token(&s)), 600);
    };
    let mut daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_ready();
    assert_eq!(member.proxy.writes_to("/token"), []);

    member.proxy.clear_log();
    wait_renewed(&age(198));
    assert_eq!((member.proxy.writes_to("/token").len(), crate::inventory_support::lists(&member)), (1, vec![]));

    // It falls due while fedsync is down, and the host refuses the new one at first. It is now a `secretRef`.
    daemon.kill();
    let old = age(500);
    s.configure(json!({"inventories": [], "clusters": [{"name": "eu", "secretRef": {"name": "eu-kubeconfig"}}]}));
    let refusal =
        s.host.proxy.refuse(|it| it.method == "PATCH" && it.path.contains("/secrets/"), 403, "Forbidden", "no");
    daemon.restart();
    daemon.wait_metric("fedsync_token_renewal_failing", &[("member", "eu")], 1.0);
    refusal.release();
    wait_renewed(&old);
    daemon.wait_metric("fedsync_token_renewal_failing", &[], 0.0);
    assert!(!daemon.logs().contains(&old) && !daemon.logs().contains(&stored_token(&s)));

    daemon.kill();
    member.proxy.clear_log();
    daemon.restart();
    web.edit(settings("v2"));
    web.wait_ready();
    assert_eq!(member.proxy.matching(|it| it.header("authorization") != format!("Bearer {}", stored_token(&s))), []);

    let account = member.with_token(&stored_token(&s)).within(HOME);
    assert_eq!(
        account.request("POST", &format!("{}/token", account.path("ServiceAccount", "default")), Some(&json!({}))).code,
        403
    );
    member.within(HOME).delete("RoleBinding", "fedsync-token-renewer");
    eventually("the lost right to count", || join(&s, &[]).stderr.contains("the token could not be renewed"));
    member.within(HOME).delete("ServiceAccount", "fedsync");
    join(&s, &[]).ok();
    join(&s, &["--token-ttl", "0"]).ok();
    assert!(
        token::claims(&stored_token(&s))["exp"].is_null()
            && !member.within(HOME).exists("RoleBinding", "fedsync-token-renewer")
    );
}
