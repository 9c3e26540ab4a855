//! A member's credentials change while fedsync runs. Backoff is off, so only a reload explains a recovery.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use fedsync_e2e::*;

fn scenario(members: &[&str]) -> Scenario {
    let s = Scenario::new(members);
    s.disable_backoff();
    s
}

pub fn settings(value: &str) -> Value {
    json!({"resources": [config_map("settings", value)]})
}

pub fn with_user(member: &Link, user: Value) -> Value {
    let mut kubeconfig = member.kubeconfig();
    kubeconfig["users"][0]["user"] = user;
    kubeconfig
}

/// Writes a plugin that adds a byte to `<name>.runs` each time, and returns a kubeconfig's user for it.
pub fn plugin(s: &Scenario, name: &str, script: &str) -> Value {
    let path = s.write_file(name, format!("cd \"$(dirname \"$0\")\"; printf . >> {name}.runs\n{script}\n").as_bytes());
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": [path]}})
}

pub fn runs(s: &Scenario, name: &str) -> usize {
    fs::read(s.dir.join(format!("{name}.runs"))).unwrap_or_default().len()
}

pub fn credential(status: Value) -> String {
    json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}).to_string()
}

/// An expiry so near that the daemon asks again within seconds.
fn expiring_soon() -> String {
    (jiff::Timestamp::now() + std::time::Duration::from_secs(8)).to_string()
}

fn store_in_secret(s: &Scenario, kubeconfig: &Value) {
    let data = json!({"value": BASE64_STANDARD.encode(kubeconfig.to_string())});
    s.host.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "member"}, "data": data}));
}

/// An edit needs a write, and the repair of drift needs a watch.
#[track_caller]
fn assert_writes_and_watches(web: &Source, member: &Link, value: &str) {
    web.edit(settings(value));
    web.wait_synced();
    member.patch("ConfigMap", "settings", json!({"data": {"value": "drift"}}));
    member.wait_field("ConfigMap", "settings", "/data/value", json!(value));
}

#[track_caller]
fn wait_message(s: &Scenario, member: &str, part: &str) -> String {
    wait_for(&format!("{part:?} in the status of {member}"), || {
        let cluster = s.wait_member_down(member, "CredentialsUnavailable");
        let message = text(&condition(&cluster, "Ready")["message"]).to_owned();
        if message.contains(part) { Ok(message) } else { Err(message) }
    })
}

#[track_caller]
fn wait_watches_use(member: &Link, token: &str) {
    eventually("all watches to use the new token", || {
        let watches = member.proxy.open_watches();
        !watches.is_empty() && watches.iter().all(|watch| watch.header("authorization") == format!("Bearer {token}"))
    });
}

#[test]
fn a_new_token_authority_or_address_reaches_writes_and_watches() {
    let s = scenario(&["a", "b", "c"]);
    let (a, b, c) = (s.member("a"), s.member("b"), s.member("c"));
    let _daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_synced();

    a.identity.rotate_token();
    b.proxy.change_authority();
    c.proxy.change_address();
    web.wait_reason("b", "Unreachable");
    web.wait_reason("c", "Unreachable");
    s.members().iter().for_each(Link::save_kubeconfig);

    wait_watches_use(&a, &a.identity.token());
    for member in s.members() {
        assert_writes_and_watches(&web, &member, &member.name);
    }
}

#[test]
fn the_files_that_a_kubeconfig_names_are_followed() {
    let s = scenario(&["a"]);
    let a = s.member("a");
    fs::create_dir(s.dir.join("nested")).unwrap();
    let mut kubeconfig = with_user(&a, json!({"tokenFile": "token"}));
    let cluster = &mut kubeconfig["clusters"][0]["cluster"];
    *cluster = json!({"server": cluster["server"], "certificate-authority": "ca.crt"});
    let utf16: Vec<_> = format!("\u{feff}{kubeconfig:#}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    s.write_file("nested/kubeconfig", &utf16);
    s.configure_member("a", json!({"kubeconfig": "nested/kubeconfig"}));
    let save_authority = || s.write_file("nested/ca.crt", &BASE64_STANDARD.decode(a.proxy.authority_base64()).unwrap());
    save_authority();
    let _daemon = s.start();
    let web = s.federate("web", settings("v1"));
    wait_message(&s, "a", "tokenFile");

    s.write_file("nested/token", b"revoked\n");
    web.wait_reason("a", "Unauthorized");
    s.write_file("nested/token", format!("{}\r\n", a.identity.token()).as_bytes());
    web.wait_synced();

    a.proxy.change_authority();
    web.wait_reason("a", "Unreachable");
    save_authority();
    assert_writes_and_watches(&web, &a, "v2");
}

#[test]
fn a_vanished_or_half_written_kubeconfig_stops_only_its_member() {
    let s = scenario(&["a", "b"]);
    let b = s.member("b");
    let daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_synced();

    fs::remove_file(&b.kubeconfig_path).unwrap();
    wait_message(&s, "b", "cannot read");
    let (whole, token) = (b.kubeconfig().to_string(), b.identity.token());
    s.write_file("b.kubeconfig", &whole.as_bytes()[..whole.find(&token).unwrap() + 100]);
    let message = wait_message(&s, "b", "b.kubeconfig:1");
    assert!(!message.contains(&token[..20]) && !daemon.logs().contains(&token[..20]), "{message}");
    web.edit(settings("v2"));
    web.wait_state("a", "Synced");
    web.wait_reason("b", "CredentialsUnavailable");

    b.save_kubeconfig();
    b.wait_field("ConfigMap", "settings", "/data/value", json!("v2"));
}

#[test]
fn a_secret_is_followed_and_outlasts_an_outage_of_the_host() {
    let s = scenario(&["a"]);
    let a = s.member("a");
    s.configure_member("a", json!({"kubeconfig": null, "secretRef": {"name": "member"}}));
    let daemon = s.start();
    let web = s.federate("web", settings("v1"));
    wait_message(&s, "a", "does not exist");

    store_in_secret(&s, &with_user(&a, json!({"token": "revoked"})));
    web.wait_reason("a", "Unauthorized");
    store_in_secret(&s, &a.kubeconfig());
    web.wait_synced();
    let reads = s.host.proxy.matching(|it| it.path.contains("/secrets") && !it.query.contains("revision-of"));
    assert!(reads.iter().all(|request| request.query.contains("fieldSelector=metadata.name")), "{reads:?}");

    s.host.proxy.cut();
    daemon.wait_log("cannot follow a Secret");
    a.patch("ConfigMap", "settings", json!({"data": {"value": "drift"}}));
    a.wait_field("ConfigMap", "settings", "/data/value", json!("v1"));
    a.identity.rotate_token();
    store_in_secret(&s, &a.kubeconfig());
    s.host.proxy.heal();
    wait_watches_use(&a, &a.identity.token());

    s.host.delete("Secret", "member");
    wait_message(&s, "a", "does not exist");
}

#[test]
fn a_secret_runs_a_plugin_or_reads_a_file_only_with_allow_exec() {
    let s = scenario(&["a"]);
    let a = s.member("a");
    s.configure_member("a", json!({"kubeconfig": null, "secretRef": {"name": "member"}}));
    let token_file = s.write_file("token", a.identity.token().as_bytes());
    store_in_secret(&s, &with_user(&a, json!({"tokenFile": token_file})));
    let _daemon = s.start();
    let web = s.federate("web", settings("v1"));
    assert_contains(&wait_message(&s, "a", "tokenFile"), "allowExec");

    s.write_file("reply", credential(json!({"token": a.identity.token()})).as_bytes());
    store_in_secret(&s, &with_user(&a, plugin(&s, "login", "cat reply")));
    wait_message(&s, "a", "may use exec only");
    assert_eq!((runs(&s, "login"), a.proxy.requests().len()), (0, 0));

    s.configure_member("a", json!({"allowExec": true}));
    web.wait_synced();
    assert_eq!(runs(&s, "login"), 1);
}

#[test]
fn a_plugin_is_asked_again_on_401_on_sighup_and_before_expiry() {
    let s = scenario(&["a"]);
    let a = s.member("a");
    let reply = |status: Value| s.write_file("reply", credential(status).as_bytes());
    let program =
        s.write_file("login.sh", b"#!/bin/sh\necho \"$KUBERNETES_EXEC_INFO\" > \"$DIR/info\"; cat \"$DIR/$1\"\n");
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "command": "./login.sh", "args": ["reply"],
        "env": [{"name": "DIR", "value": s.dir}], "provideClusterInfo": true,
    });
    a.write_kubeconfig(&with_user(&a, json!({"exec": exec})));
    reply(json!({"token": "revoked"}));
    let daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_reason("a", "Unauthorized");

    reply(json!({"token": a.identity.token()}));
    web.wait_synced();
    let info: Value = serde_json::from_slice(&fs::read(s.dir.join("info")).unwrap()).unwrap();
    assert_eq!(info["spec"], json!({"interactive": false, "cluster": a.kubeconfig()["clusters"][0]["cluster"]}));

    // Each of these tokens stays valid, so no 401 can explain the next one.
    let issue = || {
        let account = a.identity.user().rsplit(':').next().unwrap().to_owned();
        let path = format!("/api/v1/namespaces/kube-system/serviceaccounts/{account}/token");
        text(&a.request("POST", &path, Some(&json!({"spec": {}}))).ok()["status"]["token"]).to_owned()
    };
    let (second, third) = (issue(), issue());
    reply(json!({"token": second, "expirationTimestamp": expiring_soon()}));
    daemon.reload();
    let has_second = |request: &Request| request.header("authorization") == format!("Bearer {second}");
    eventually("a request with the second token", || !a.proxy.matching(has_second).is_empty());
    reply(json!({"token": third}));
    wait_watches_use(&a, &third);
    assert_writes_and_watches(&web, &a, "v2");
    assert!(![second, third].iter().any(|token| daemon.logs().contains(token)));
}

#[test]
fn a_client_certificate_from_a_plugin_is_replaced_before_it_expires() {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let issue = |group: &str| {
        let (mut subject, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
        subject.distinguished_name.push(rcgen::DnType::CommonName, "fedsync");
        subject.distinguished_name.push(rcgen::DnType::OrganizationName, group);
        let certificate = subject.signed_by(&key, &authority).unwrap().pem();
        json!({"clientCertificateData": certificate, "clientKeyData": key.serialize_pem()})
    };
    let s = scenario(&[]);
    let trusted = s.write_file("clients.crt", authority.pem().as_bytes());
    let a = s.add_member("a", &Cluster::start_bare(&[&format!("--client-ca-file={}", trusted.display())]));
    let mut kubeconfig = a.direct_kubeconfig("a");
    kubeconfig["users"][0]["user"] = plugin(&s, "login", "cat reply");
    a.write_kubeconfig(&kubeconfig);
    s.write_file(
        "reply",
        credential(merged(issue("nobody"), json!({"expirationTimestamp": expiring_soon()}))).as_bytes(),
    );
    let _daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_reason("a", "Forbidden");

    s.write_file("reply", credential(issue("system:masters")).as_bytes());
    assert_writes_and_watches(&web, &a, "v2");
}

#[test]
fn a_hanging_plugin_is_killed_with_its_children_and_delays_no_other_member() {
    let s = scenario(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    for member in [&a, &b] {
        let name = &member.name;
        s.write_file(&format!("{name}.reply"), credential(json!({"token": member.identity.token()})).as_bytes());
        let script =
            format!("cat {name}.reply; if [ -e {name}.hangs ]; then sleep 600 & echo $! >> children; wait; fi");
        member.write_kubeconfig(&with_user(member, plugin(&s, name, &script)));
    }
    s.write_file("b.hangs", b"");
    let daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_state("a", "Synced");
    assert_eq!(web.member("b")["state"], "Pending");
    let children = || fs::read_to_string(s.dir.join("children")).unwrap_or_default();
    let is_dead = |pid: &str| fs::read_link(Path::new("/proc").join(pid).join("exe")).is_err();
    eventually("the plugin to hang", || !children().is_empty());
    let child = children().trim().to_owned();
    assert!(!is_dead(&child));

    fs::remove_file(s.dir.join("b.hangs")).unwrap();
    daemon.wait_log("did not finish within 20s");
    eventually("its child to be killed", || is_dead(&child));
    web.wait_synced();
    assert!(!daemon.logs().contains(&b.identity.token()));

    s.write_file("b.hangs", b"");
    daemon.reload();
    eventually("the plugin to hang again", || children().lines().count() == 2);
    assert!(daemon.stop().success());
    eventually("no child to outlive the daemon", || children().lines().all(is_dead));
}

#[test]
fn the_hosts_credentials_may_come_from_several_files_and_a_plugin() {
    let s = scenario(&["a"]);
    let mut clusters = with_user(&s.host, plugin(&s, "login", "cat reply"));
    s.write_file("users", json!({"users": clusters["users"].take()}).to_string().as_bytes());
    s.write_file("clusters", clusters.to_string().as_bytes());
    let spawn = || {
        let (port, mut command) = (Port::reserve(), fedsync());
        command.current_dir(&s.dir).env("KUBECONFIG", "missing:clusters:users");
        command.args(["run", "--config", "config.yaml", "--listen", &port.address().to_string()]);
        Daemon::spawn(command, port)
    };
    let token = s.host.identity.token();

    s.write_file("reply", token.as_bytes());
    let refused = spawn();
    assert_eq!(refused.wait_exit().code(), Some(1));
    assert_contains(&refused.logs(), "cannot load the host's credentials: the exec plugin");
    assert!(!refused.logs().contains(&token));

    s.write_file("reply", credential(json!({"token": token})).as_bytes());
    let _daemon = spawn();
    s.federate("web", settings("v1")).wait_synced();
}

#[test]
fn a_host_plugin_whose_token_is_no_header_gets_a_clear_error() {
    let s = scenario(&[]);
    s.write_file("reply", credential(json!({"token": "hunter2\nmore"})).as_bytes());
    s.host.write_kubeconfig(&with_user(&s.host, plugin(&s, "login", "cat reply")));
    let error = run(fedsync().arg("status").arg("--kubeconfig").arg(&s.host.kubeconfig_path)).err();
    assert_contains(&error, "not one word of ASCII");
    assert!(!error.contains("hunter2"), "{error}");
}
