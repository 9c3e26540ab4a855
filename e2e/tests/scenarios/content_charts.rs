//! Charts: values, APIs, random values, and what every copy gets.

use fedsync_e2e::*;

use crate::content_support::*;

#[test]
fn a_chart_s_objects_are_copies_like_any_others() {
    let (s, site) = (Scenario::new(&["a", "b"]), Site::start());
    let (a, b) = (s.member("a"), s.member("b"));
    s.configure_member("b", json!({"labels": {"region": "eu"}}));
    site.publish(&[&Chart::shop(Some(&s.group()))]);
    b.quota("tight", json!({"secrets": "0"}));
    let _daemon = s.start_with_helm();

    let mut entry = chart_at(&site.url(), "shop", json!({"zone": "${cluster.name}", "cache": {"size": 128}}));
    entry["helm"]["releaseName"] = json!("web");
    entry["helm"]["clusterValues"] =
        json!([{"clusterSelector": {"matchLabels": {"region": "eu"}}, "values": {"replicas": 3}}]);
    let label =
        json!({"clusters": ["a"], "target": {"kind": "Deployment"}, "merge": {"metadata": {"labels": {"tier": "x"}}}});
    let shop = s.federate_cluster(
        &s.id,
        json!({"targetNamespace": s.id, "expand": true, "content": [entry], "overrides": [label]}),
    );
    shop.wait_reason("b", "QuotaExceeded");
    assert_contains(&s.cli(&["explain", &format!("cfr/{}", s.id)]).stdout, "patch resourcequota tight");
    b.quota("tight", json!({"secrets": "5"}));
    shop.wait_synced();

    let settings =
        json!({"zone": "a", "kubernetes": a.request("GET", "/version", None).json()["gitVersion"], "namespace": s.id});
    assert_eq!(a.get("ConfigMap", "web-settings")["data"], settings);
    assert_eq!(b.get("ConfigMap", "web-cache")["data"]["size"], "128");
    let workloads = [&a, &b].map(|member| member.get("Deployment", "web"));
    assert_eq!(
        workloads.each_ref().map(|it| json!([it["spec"]["replicas"], it["metadata"]["labels"]["tier"]])),
        [json!([1, "x"]), json!([3, null])]
    );
    assert!(text(&workloads[0]["metadata"]["annotations"]["fedsync.io/stamp"]).starts_with("v2:"));
    let widget = format!("{}/v1/Widget", s.group());
    assert_eq!(a.get(&widget, "web")["spec"], json!({"selector": {"enabled": true}}));
    assert!(a.list("Pod").is_empty());
    for words in
        ["Secret/web-keys /stringData/password", "calls lookup", "left out: Pod in shop/templates/tests/smoke.yaml"]
    {
        wait_warning(&shop, "a", words);
    }

    a.patch("ConfigMap", "web-settings", json!({"data": {"zone": "drifted"}}));
    a.wait_field("ConfigMap", "web-settings", "/data", settings);
    shop.delete();
    shop.wait_gone();
    assert!(!a.exists("Deployment", "web") && !a.exists(&widget, "web"));
    assert!(
        a.exists("ConfigMap", "web-cache") && a.exists("CustomResourceDefinition", &format!("widgets.{}", s.group()))
    );
}

#[test]
fn random_values_stay_put_through_restarts_and_upgrades() {
    let (s, site) = (Scenario::new(&["a"]), Site::start());
    let (a, chart) = (s.member("a"), Chart::shop(None));
    chart.write("templates/clock.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: clock}, data: {day: '{{ now | date \"2006-01-02\" }}', second: '{{ now | unixEpoch }}'}}");
    site.publish(&[&chart]);
    let mut daemon = s.start_with_helm();
    let web = s.federate("web", json!({"content": [chart_at(&site.url(), "shop", json!({}))]}));
    web.wait_synced();
    wait_warning(&web, "a", "ConfigMap/clock /data/day, ConfigMap/clock /data/second");
    let random = || {
        json!([
            a.get("Secret", "web-keys")["data"],
            a.get("ConfigMap", "clock")["data"],
            a.get("Deployment", "web")["spec"]["template"]["metadata"]
        ])
    };
    let first = random();

    s.barrier();
    [&a, &s.host].iter().for_each(|link| link.proxy.clear_log());
    restart_and_settle(&s, &mut daemon, 1);
    assert_eq!(a.proxy.writes(), []);
    assert_eq!(s.host.proxy.matching(|it| it.is_write() && it.path.contains("/federatedresources/")), []);

    // A new random field is set, and the old ones stay.
    chart.replace("Chart.yaml", "version: 1.0.0", "version: 1.1.0");
    chart.replace("templates/keys.yaml", "stringData:\n", "stringData:\n  added: {{ randAlphaNum 8 | quote }}\n");
    site.publish(&[&chart]);
    let mut entry = chart_at(&site.url(), "shop", json!({"image": "shop:2"}));
    entry["chart"]["version"] = json!("1.1.0");
    web.edit(json!({"content": [entry]}));
    web.wait_synced();
    let mut second = random();
    assert!(second[0].as_object_mut().unwrap().remove("added").is_some());
    assert_eq!(second, first);
    wait_warning(&web, "a", "have changed since the random values of");

    a.delete("Secret", "web-keys");
    wait_warning(&web, "a", "the random values of Secret/web-keys were lost");
    entry["helm"]["values"]["password"] = json!("chosen");
    web.edit(json!({"content": [entry]}));
    web.wait_synced();
    assert_eq!(secret_value(&a.get("Secret", "web-keys"), "password"), "chosen");
}

#[test]
fn alike_members_share_a_rendering_and_an_edit_beside_the_chart_needs_none() {
    let (s, site) = (Scenario::new(&[]), Site::start());
    let members = StandIns::start(&s, 4);
    members.register(&s, 2);
    site.publish(&[&Chart::new(
        "zone",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: zone}, data: {zone: {{ quote .Values.zone }} }}",
    )]);
    let daemon = s.start_with_helm();
    let entry = chart_at(&site.url(), "zone", json!({"zone": "${cluster.labels.group}"}));
    let zone = s.federate("zone", json!({"expand": true, "content": [entry]}));
    zone.wait_synced();
    zone.edit(json!({"resources": [config_map("beside", "v1")]}));
    zone.wait_synced();
    zone.annotate("fedsync.io/retry", "1");
    zone.edit(json!({"resources": [config_map("beside", "v2")]}));
    zone.wait_synced();
    assert_eq!((renders(&daemon), site.visits().len()), (2.0, 2));
    assert_eq!(daemon.metric("fedsync_content_fetches_total", &[("origin", "chart"), ("result", "done")]), 1.0);
}

#[test]
fn a_chart_follows_the_member_s_apis_and_what_it_drops_for_them_is_unasked() {
    let (s, site) = (Scenario::new(&["a"]), Site::start());
    let a = s.member("a");
    s.configure(json!({"safety": {"maxDeletes": 0}}));
    s.disable_backoff();
    let name =
        format!("{{{{ .Capabilities.APIVersions.Has \"{}/v1/Gadget\" | ternary \"with\" \"without\" }}}}", s.group());
    site.publish(&[&Chart::new("apis", &format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n"))]);
    let _daemon = s.start_with(&["--helm", Program::Helm3.path().to_str().unwrap()], &[]);
    let apis = s.federate("apis", json!({"content": [chart_at(&site.url(), "apis", json!({}))]}));
    apis.wait_synced();

    a.install_crd(crd(&s.group(), "v1", "Gadget"));
    a.wait_exists("ConfigMap", "with");
    apis.wait_reason("a", "DeletesHeld");
    assert!(a.exists("ConfigMap", "without"));
}

#[test]
fn values_from_a_secret_are_followed_and_reach_no_message_command_line_or_log() {
    let (s, site) = (Scenario::new(&["a"]), Site::start());
    let (a, chart) = (s.member("a"), Chart::shop(None));
    chart.write("templates/loud.yaml", "{{ if .Values.loud }}{{ fail .Values.password }}{{ end }}");
    site.publish(&[&chart]);
    let (calls, real) = (s.dir.join("calls"), Program::Helm4.path());
    let script =
        format!("#!/bin/sh\n{{ echo \"$@\"; export; }} >> '{}'\nexec '{}' \"$@\"\n", calls.display(), real.display());
    let wrapper = s.write_file("helm", script.as_bytes());
    run(std::process::Command::new("chmod").arg("+x").arg(&wrapper)).ok();
    let daemon =
        s.start_with(&["--helm", wrapper.to_str().unwrap()], &[("RUST_LOG", "fedsync=trace"), ("AMBIENT", "1")]);

    let mut entry = chart_at(&site.url(), "shop", json!({"zone": "inline"}));
    entry["helm"]["valuesFrom"] =
        json!([{"kind": "ConfigMap", "name": "base", "key": "value"}, {"kind": "Secret", "name": "keys"}]);
    s.host.apply(config_map("base", "{zone: base, replicas: 2, password: overridden}"));
    s.host.apply(manifest("v1", "Secret", "keys", json!({"stringData": {"values.yaml": "password: hunter-one"}})));
    let web = s.federate("web", json!({"content": [entry]}));
    wait_fault(&web, "TemplateMissing", "labelled fedsync.io/export=true");

    let mut statuses = String::new();
    for (values, fault) in [
        ("password: hunter-one", ""),
        ("{password: hunter-two, loud: true}", "helm fails at shop/templates/loud.yaml:1;"),
        ("{replicas: hunter-three}", "the values do not meet values.schema.json"),
        ("hunter-four: [a", "values.yaml:1: not a valid YAML map"),
        ("password: hunter-five", ""),
    ] {
        s.host.apply(exported("keys", json!({"values.yaml": values})));
        match values.strip_prefix("password: ") {
            Some(password) => drop(a.wait("Secret", "web-keys", |secret| secret_value(secret, "password") == password)),
            None => wait_fault(&web, "RenderFailed", fault),
        }
        statuses += &web.get()["status"].to_string();
    }
    a.wait_field("ConfigMap", "web-settings", "/data/zone", json!("inline"));
    a.wait_field("Deployment", "web", "/spec/replicas", json!(2));
    let calls = std::fs::read_to_string(calls).unwrap();
    assert!(calls.contains("--kube-version=") && !calls.contains("AMBIENT"), "{calls}");
    for seen in [statuses, calls, daemon.logs(), json!(s.events("web")).to_string()] {
        assert!(!seen.contains("hunter"), "{seen}");
    }
}

#[test]
fn a_chart_s_workload_is_split_and_a_stage_that_cannot_render_holds_the_next() {
    let (s, site) = (Scenario::with_workloads(&["a", "b"]), Site::start());
    let (a, b) = (s.member("a"), s.member("b"));
    site.publish(&[&Chart::shop(None)]);
    let _daemon = s.start_with_helm();
    let (stages, split) = (json!([{"name": "first", "clusters": ["a"]}]), json!({"target": {"kind": "Deployment"}}));
    let mut entry = chart_at(&site.url(), "shop", json!({"replicas": 4}));
    let web = s.federate("web", json!({"content": [entry], "rollout": {"stages": stages}, "replicas": split}));
    web.wait_reason("b", "RolloutPending");
    [&a, &b].iter().for_each(|member| member.kubelet().roll_out("web", "shop:1"));
    web.wait_ready();
    assert_eq!(b.get("Deployment", "web")["spec"]["replicas"], 2);

    entry["helm"] = json!({"values": {"replicas": 4, "image": "shop:2"}, "clusterValues": [{"clusters": ["a"], "values": {"zone": 7}}]});
    web.edit(json!({"content": [entry]}));
    web.wait_reason("a", "RenderFailed");
    web.wait_reason("b", "RolloutPending");
    assert_eq!(b.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["image"], "shop:1");
}

#[test]
fn a_daemon_with_no_helm_serves_everything_else() {
    let (s, site) = (Scenario::new(&["a"]), Site::start());
    site.publish(&[&Chart::shop(None)]);
    let _daemon = s.start_with(&[], &[("PATH", s.dir.to_str().unwrap())]);
    let web = s.federate("web", json!({"content": [chart_at(&site.url(), "shop", json!({}))]}));
    wait_fault(&web, "ContentUnavailable", "there is none on PATH");
    s.federate("plain", json!({"content": [archive(&s, "plain", &bundle("", &[config_map("plain", "v1")]))]}))
        .wait_synced();

    std::os::unix::fs::symlink(Program::Helm4.path(), s.dir.join("helm")).unwrap();
    web.wait_synced();
}

#[test]
fn a_random_argument_stays_put_when_others_come_and_go() {
    let (s, site) = (Scenario::new(&["a"]), Site::start());
    let mut workload = deployment("web", "web:1", 1);
    workload["spec"]["template"]["spec"]["containers"][0]["args"] = json!("ARGS");
    let args = "[{{ if .Values.debug }}--debug, {{ end }}--id={{ randAlphaNum 8 }}, --port=80]";
    site.publish(&[&Chart::new("plain", &workload.to_string().replace("\"ARGS\"", args))]);
    let _daemon = s.start_with_helm();
    let [first, debugging, last] = [false, true, false].map(|debug| {
        s.federate("web", json!({"content": [chart_at(&site.url(), "plain", json!({"debug": debug}))]})).wait_synced();
        s.member("a").get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["args"].take()
    });
    assert_eq!((debugging, last), (json!(["--debug", first[0], "--port=80"]), first));
}
