use std::{fs, path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    HostAccess, Supply, Terminal,
    exec::Plugin,
    profile::{Kubeconfig, Profile, Trust},
};
use crate::{
    config,
    daemon::{files::Files, signals::ProcessSignals},
};

const SECRET: &str = "hunter2";

/// No test here sends a request.
fn kubeconfig(cluster: Value, user: Value) -> Vec<u8> {
    let mut fields = json!({"server": "http://127.0.0.1:1", "insecure-skip-tls-verify": true});
    json_patch::merge(&mut fields, &cluster);
    let kubeconfig = json!({
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": fields}],
        "users": [{"name": "u", "user": user}],
    });
    kubeconfig.to_string().into_bytes()
}

fn select(bytes: &[u8], directory: &Path, trusted: bool) -> Result<Profile, String> {
    let trust = if trusted { Trust::Full } else { Trust::Secret };
    Profile::select(&[Kubeconfig::parse(bytes, "k", directory)?], None, trust, &mut Files::default())
}

fn shell(script: &str) -> Value {
    json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]})
}

#[test]
fn an_untrusted_kubeconfig_runs_nothing_and_reads_nothing() {
    let users = ["exec", "auth-provider", "tokenFile", "client-certificate", "client-key"];
    let users = users.map(|key| kubeconfig(json!({}), json!({key: "x", "token": "t"})));
    for bytes in users.iter().chain([&kubeconfig(json!({"certificate-authority": "x"}), json!({}))]) {
        let error = select(bytes, Path::new(""), false).err().unwrap();
        assert!(error.contains("allowExec"), "{error}");
    }
    assert!(select(&kubeconfig(json!({}), json!({"token": "t", "exec": null})), Path::new(""), false).is_ok());
}

#[test]
fn a_token_file_is_relative_to_its_kubeconfig_and_may_be_utf16() {
    let directory = tempfile::tempdir().unwrap();
    let utf16: Vec<_> = "\u{feff}007\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(directory.path().join("token"), utf16).unwrap();
    let from_file = select(&kubeconfig(json!({}), json!({"tokenFile": "token"})), directory.path(), true).unwrap();
    let unquoted = String::from_utf8(kubeconfig(json!({}), json!({"token": 7}))).unwrap().replace(":7", ": 007");
    assert_eq!(from_file.fingerprint(), select(unquoted.as_bytes(), Path::new(""), true).unwrap().fingerprint());
}

#[tokio::test]
async fn a_bad_kubeconfig_names_the_field_and_not_its_value() {
    let encoded = "aHVudGVyMg==";
    for (cluster, user, expected) in [
        (json!({"server": null}), json!({}), "has no server"),
        (json!({"server": "https://a:hunter2 b"}), json!({}), "server is not a URL"),
        (json!({"insecure-skip-tls-verify": SECRET}), json!({}), "insecure-skip-tls-verify has the wrong type"),
        (json!({"proxy-url": "ftp://a:hunter2@127.0.0.1:1"}), json!({}), "proxy"),
        (json!({"certificate-authority-data": encoded}), json!({}), "holds no certificate"),
        (json!({}), json!({"token": "hunter2\nmore"}), "the token is"),
        (json!({}), json!({"tokenFile": SECRET}), "cannot read the file that tokenFile names"),
        (json!({}), json!({"client-key-data": "hunter2!"}), "client-key-data is not base64"),
        (json!({}), json!({"client-key-data": encoded}), "both a client certificate and its key"),
        (json!({}), json!({"client-key-data": encoded, "client-certificate-data": encoded}), "its key is not valid"),
        (json!({}), json!({"auth-provider": {"name": "gcp", "config": {"cmd-path": SECRET}}}), "use an exec plugin"),
        (json!({}), json!({"exec": {"args": SECRET}}), "exec needs"),
    ] {
        let client = async { select(&kubeconfig(cluster, user), Path::new(""), true)?.client().await };
        let error = client.await.err().unwrap_or_else(|| panic!("no error {expected:?}"));
        assert!(error.contains(expected) && !error.contains(SECRET), "{error}");
    }
}

#[tokio::test]
async fn a_certificate_that_only_kubectl_takes_is_refused_with_its_cause_and_cure() {
    let directory = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/daemon/credentials/testdata"));
    // The DER around a key's bytes: PKCS #8 for Ed25519, and SEC 1 for P-521. The key is read before the certificate.
    let ed25519 = [&b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20"[..], &[1; 32]].concat();
    let p521 = [&b"\x30\x50\x02\x01\x01\x04\x42"[..], &[1; 66], b"\xa0\x07\x06\x05\x2b\x81\x04\x00\x23"].concat();
    for (label, key, cause, cure) in [
        ("PRIVATE KEY", ed25519, "X.509 version 1", "sign it again with an extension"),
        ("EC PRIVATE KEY", p521, "such as P-521", "P-256"),
    ] {
        let pem = format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(key));
        let user = json!({"client-certificate": "version-1.crt", "client-key-data": BASE64_STANDARD.encode(pem)});
        let error = select(&kubeconfig(json!({}), user), directory, true).unwrap().client().await.err().unwrap();
        assert!(error.contains(cause) && error.contains(cure), "{error}");
    }
}

#[tokio::test]
async fn a_failing_plugin_is_reported_without_its_output() {
    for (script, expected) in [
        ("echo hunter2; echo hunter2 >&2; exit 3", "exit status: 3"),
        ("echo hunter2", "did not print an ExecCredential"),
        (r#"echo '{"token": "hunter2"}'"#, "neither a token nor"),
        (r#"echo '{"status": {"token": "t", "expirationTimestamp": "hunter2"}}'"#, "expirationTimestamp"),
        ("yes hunter2", "more than the limit"),
        ("read answer", "exit status: 1"),
    ] {
        let error =
            Plugin::new(&shell(script), Path::new(""), Value::Null).unwrap().run(Terminal::NONE).await.err().unwrap();
        assert!(error.contains(expected) && !error.contains(SECRET), "{error}");
    }
}

#[tokio::test]
async fn the_epoch_rises_only_when_the_credentials_differ() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    let entry = |rest: &str| {
        let text = format!("clusters: [{{name: a, {rest}}}]");
        config::parse(text.as_bytes(), &path("config.yaml")).unwrap().clusters.remove(0)
    };
    fs::write(path("first"), kubeconfig(json!({}), json!({"token": "one"}))).unwrap();
    let host = HostAccess::connect(Some(&path("first")), None, Terminal::NONE).await.unwrap();
    let supply = Supply::new(&entry("kubeconfig: first"));
    let signals = ProcessSignals::listen().unwrap();
    tokio::spawn(supply.clone().run(host, signals.hangups(), Default::default()));
    let mut access = supply.access();
    let mut next = async || {
        tokio::time::timeout(Duration::from_secs(60), access.changed()).await.unwrap().unwrap();
        let access = access.borrow_and_update().clone().unwrap();
        (access.epoch, access.client.is_ok(), access.tuning.burst)
    };
    assert_eq!(next().await, (1, true, 400));

    // The same token, now from a plugin that is asked again and again because its token has expired.
    let reply = json!({"status": {"token": "one", "expirationTimestamp": "2000-01-01T00:00:00Z"}});
    let script = format!("printf . >> '{}'; echo '{reply}'", path("runs").display());
    fs::write(path("second"), kubeconfig(json!({}), json!({"exec": shell(&script)}))).unwrap();
    supply.configure(&entry("kubeconfig: second, burst: 5"));
    assert_eq!(next().await, (1, true, 5));
    let ran_twice = async {
        while fs::read(path("runs")).unwrap_or_default().len() < 2 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), ran_twice).await.unwrap();

    fs::remove_file(path("second")).unwrap();
    assert_eq!(next().await, (2, false, 5));
    fs::write(path("second"), kubeconfig(json!({}), json!({"token": "two"}))).unwrap();
    assert_eq!(next().await, (3, true, 5));
}
