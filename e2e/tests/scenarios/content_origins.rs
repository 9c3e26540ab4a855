//! Where charts come from: a registry, credentials, and what tenancy allows.

use base64::prelude::*;
use fedsync_e2e::*;

use crate::content_support::*;

const TEMPLATE: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }}";

fn with_secret(mut entry: Value) -> Value {
    entry["chart"]["secretRef"] = json!({"name": "login"});
    json!({"content": [entry]})
}

#[test]
fn a_chart_comes_from_a_registry_with_a_password() {
    let (s, registry) = (Scenario::new(&["a"]), Registry::start());
    s.disable_backoff();
    registry.push(&Chart::shop(None));
    let authority = s.write_file("ca.crt", Registry::authority().as_bytes());
    let mut daemon = s.start_with_helm();
    let entry = chart_at(&registry.url(), "shop", json!({}));
    let web = s.federate("web", with_secret(entry.clone()));
    wait_fault(&web, "ContentUnavailable", "secretRef: the host has no Secret \"login\"");
    s.host.apply(exported("login", json!({"username": Registry::USER, "password": "hunter2"})));
    wait_fault(&web, "ContentUnavailable", "certificate");
    s.host.patch("Secret", "login", json!({"stringData": {"ca.crt": Registry::authority()}}));
    wait_fault(&web, "ContentUnavailable", "401 Unauthorized; check the credentials");
    s.host.patch("Secret", "login", json!({"stringData": {"password": format!("{}\n", Registry::PASSWORD)}}));
    web.wait_synced();
    assert!(!daemon.logs().contains("hunter2") && !daemon.logs().contains(Registry::PASSWORD));

    // What one source has fetched is not another's, and the usual variable gives the authority.
    daemon.kill();
    daemon = s.start_with(
        &["--helm", Program::Helm4.path().to_str().unwrap()],
        &[("SSL_CERT_FILE", authority.to_str().unwrap())],
    );
    let other = s.federate("other", json!({"content": [entry]}));
    wait_fault(&other, "ContentUnavailable", "if it is private, name a Secret");
    let host = registry.url().replace("oci://", "").replace("/charts", "");
    let login = BASE64_STANDARD.encode(format!("{}:{}", Registry::USER, Registry::PASSWORD));
    s.host.apply(exported("pull", json!({".dockerconfigjson": json!({"auths": {host: {"auth": login}}}).to_string()})));
    other.edit(json!({"content": [merged(entry, json!({"chart": {"secretRef": {"name": "pull"}}}))]}));
    other.wait_synced();
    daemon.wait_metric_at_least("fedsync_content_fetches_total", &[("origin", "chart"), ("result", "failed")], 1.0);
}

#[test]
fn credentials_go_only_to_the_repository_s_own_origin() {
    let (s, [site, mirror, tokens]) = (Scenario::new(&["a"]), [(); 3].map(|()| Site::start()));
    let (chart, basic) = (Chart::new("tiny", TEMPLATE), format!("Basic {}", BASE64_STANDARD.encode("me:hunter2")));
    [&site, &mirror].iter().for_each(|site| site.publish(&[&chart]));
    mirror.change("/tiny-1.0.0.tgz", |page, body| {
        site.put("/index.yaml", Page::of(format!("entries: {{tiny: [{{version: 1.0.0, urls: [tiny.tgz], digest: '{}'}}]}}", sha256(body))).guarded(&basic, "Basic"));
        let layer = json!({"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "digest": format!("sha256:{}", sha256(body))});
        let challenge = format!("Bearer realm=\"{}/token\",service=\"e2e\"", tokens.url());
        site.put("/v2/tiny/manifests/1.0.0", Page::of(json!({"layers": [layer]}).to_string()).guarded("Bearer t0ken", &challenge));
        for path in ["/tiny.tgz".into(), format!("/v2/tiny/blobs/sha256:{}", sha256(body))] {
            site.put(&path, Page::redirect(&format!("{}/tiny-1.0.0.tgz", mirror.url())));
        }
        page
    });
    tokens.put("/token", Page::of(r#"{"token": "t0ken"}"#).guarded(&basic, "Basic"));
    let _daemon = s.start_with_helm();
    s.host.apply(exported("login", json!({"username": "me", "password": "hunter2"})));
    s.federate("indexed", with_secret(chart_at(&site.url(), "tiny", json!({})))).wait_synced();

    let pulled = s.federate("pulled", with_secret(chart_at(&site.url().replace("http:", "oci:"), "tiny", json!({}))));
    wait_fault(&pulled, "ContentUnavailable", "tokenService");
    assert_eq!(tokens.visits(), []);
    s.host.patch("Secret", "login", json!({"stringData": {"tokenService": tokens.url()}}));
    pulled.wait_synced();
    assert!(mirror.visits().len() >= 2 && mirror.visits().iter().all(|visit| visit.authorization.is_empty()));
}

#[test]
fn tenancy_says_where_a_namespace_may_take_charts_from() {
    let (s, [site, mirror]) = (Scenario::new(&["a", "b"]), [(); 2].map(|()| Site::start()));
    let chart = Chart::new("tiny", TEMPLATE);
    mirror.publish(&[&chart]);
    site.put("/team/index.yaml", Page::redirect(&format!("{}/index.yaml", mirror.url())));
    site.put("/team/tiny-1.0.0.tgz", Page::redirect(&format!("{}/tiny-1.0.0.tgz", mirror.url())));
    let allow = |for_a: Value, for_b: Value| {
        let rule = |name: &str, charts| json!({"namespaces": [s.id], "clusters": [name], "charts": charts});
        s.configure(json!({"tenancy": {"rules": [rule("a", for_a), rule("b", for_b)]}}));
    };
    let team = format!("{}/team", site.url());
    allow(json!([format!("{}/te", site.url())]), json!([]));
    let daemon = s.start_with_helm();
    let web = s.federate("web", json!({"content": [chart_at(&team, "tiny", json!({}))]}));
    let packed =
        s.federate("packed", json!({"content": [archive(&s, "tiny", &std::fs::read(chart.package()).unwrap())]}));
    wait_fault(&web, "NotAllowed", "/team/index.yaml in `charts`");
    wait_fault(&packed, "NotAllowed", "takes a tenancy rule with `charts: [\"*\"]`");
    assert_eq!((site.visits(), renders(&daemon)), (vec![], 0.0));

    allow(json!([team]), json!([]));
    daemon.reload();
    wait_fault(&web, "NotAllowed", &mirror.url());
    assert_eq!(mirror.visits(), []);

    allow(json!(["*"]), json!([team]));
    daemon.reload();
    for source in [&web, &packed] {
        source.wait_state("a", "Synced");
        source.wait_reason("b", "NotAllowed");
    }
    let outside =
        Chart::new("outside", "{apiVersion: v1, kind: ConfigMap, metadata: {name: outside, namespace: default}}");
    archive(&s, "tiny", &std::fs::read(outside.package()).unwrap());
    packed.wait_reason("a", "NotAllowed");
    assert!(s.member("a").exists("ConfigMap", "packed"));
}
