//! `pack`, `import helm`, and the previews of content.

use base64::prelude::*;
use fedsync_e2e::*;

use crate::content_support::*;

fn with_helm(s: &Scenario, args: &[&str]) -> Output {
    s.cli(&[args, &["--helm", Program::Helm4.path().to_str().unwrap()]].concat())
}

fn write_stream(s: &Scenario, name: &str, objects: &[Value]) {
    s.write_file(name, objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>().as_bytes());
}

#[test]
fn a_packed_bundle_goes_in_with_plain_kubectl_apply_and_the_previews_see_through_it() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let noise = || BASE64_STANDARD.encode((0..30_000).map(|_| rand::random()).collect::<Vec<u8>>());
    let mut objects: Vec<_> = (0..10).map(|index| config_map(&format!("big-{index}"), &noise())).collect();
    objects.push(manifest("v1", "Secret", "keys", json!({"stringData": {"password": "hunter2"}})));
    let pack = |objects: &[Value]| {
        write_stream(&s, "all.yaml", objects);
        let packed = s.cli(&["pack", "web", "-f", "all.yaml", "-n", &s.id, "--all-clusters"]).ok();
        s.write_file("packed.yaml", packed.as_bytes());
        packed
    };
    let packed = pack(&objects);
    assert_eq!(pack(&objects), packed);
    let kinds: Vec<_> = yaml_documents(&packed).iter().map(|it| text(&it["kind"]).to_owned()).collect();
    assert_eq!(kinds, ["ConfigMap", "ConfigMap", "Secret", "FederatedResource"]);
    assert_contains(&s.cli(&["validate", "packed.yaml", "config.yaml"]).ok(), "is valid");
    let rendered = s.cli(&["render", "-f", "packed.yaml", "--config", "config.yaml"]).ok();
    assert!(yaml_documents(&rendered).len() == 11 && !rendered.contains(&BASE64_STANDARD.encode("hunter2")));

    s.kubectl(&["apply", "-f", "packed.yaml"]).ok();
    let web = Source::new(&s.host, "FederatedResource", "web");
    web.wait_synced();
    assert_eq!(a.get("ConfigMap", "big-9")["data"], objects[9]["data"]);
    assert_eq!(secret_value(&a.get("Secret", "keys"), "password"), "hunter2");
    for flags in [&[][..], &["--config", "config.yaml"]] {
        pack(&objects);
        assert_contains(&s.cli(&[&["diff", "-f", "packed.yaml"], flags].concat()).ok(), "No changes.");
        pack(&objects[1..]);
        assert_contains(
            &s.cli(&[&["diff", "-f", "packed.yaml"], flags].concat()).stdout,
            "- delete ConfigMap/big-0\n\n1 to delete",
        );
    }

    assert_eq!(
        yaml_documents(&pack(&[config_map("small", "v1")]))[0]["spec"]["resources"],
        json!([config_map("small", "v1")])
    );
    write_stream(&s, "twin.yaml", &[config_map("small", "v2")]);
    let said = s.cli(&["pack", "web", "-f", "all.yaml", "-f", "twin.yaml"]).err();
    assert!(said.contains("all.yaml") && said.contains("twin.yaml"), "{said}");
    write_stream(&s, "role.yaml", &[manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "role", json!({}))]);
    assert_contains(&s.cli(&["pack", "web", "-f", "role.yaml"]).err(), "use --cluster-scoped");
}

#[test]
fn neither_half_of_a_pack_nor_one_without_a_placement_deletes_a_copy() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    s.configure(json!({"safety": {"maxDeletes": 0}}));
    let _daemon = s.start();
    let pack = |name: &str, flags: &[&str]| {
        write_stream(&s, "all.yaml", &[manifest("v1", "Secret", name, json!({"stringData": {"a": "b"}}))]);
        yaml_documents(&s.cli(&[&["pack", "web", "-f", "all.yaml"], flags].concat()).ok())
    };
    let apply = |objects: &[Value]| objects.iter().for_each(|object| drop(s.host.apply(object.clone())));
    let web = Source::new(&s.host, "FederatedResource", "web");
    apply(&pack("old", &["--all-clusters"]));
    web.wait_synced();

    let renamed = pack("new", &["--all-clusters"]);
    apply(&renamed[..1]);
    s.barrier();
    assert!(a.exists("Secret", "old") && !a.exists("Secret", "new"));
    apply(&renamed);
    a.wait_gone("Secret", "old");

    apply(&pack("new", &[]));
    web.wait_condition("DeletesHeld", "DeletesHeld");
    assert!(a.exists("Secret", "new"));
}

#[test]
fn half_of_a_packed_chart_changes_no_copy_although_no_digest_pins_its_secrets() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start_with_helm();
    let pack = |switch: &str, password: &str| {
        let keys = manifest("v1", "Secret", "keys", json!({"stringData": {"password": "{{ .Values.password }}"}}));
        let chart = Chart::new("plain", &keys.to_string());
        chart.write(
            "templates/extra.yaml",
            &format!("{{{{ if .Values.{switch} }}}}\n{}\n{{{{ end }}}}", config_map("extra", "v1")),
        );
        chart.write("values.yaml", "password: changeme");
        s.write_file("values.yaml", json!({switch: true, "password": password}).to_string().as_bytes());
        let flags = ["pack", "web", "--chart", chart.dir.to_str().unwrap(), "-f", "values.yaml", "--all-clusters"];
        yaml_documents(&with_helm(&s, &flags).ok())
    };
    let apply = |objects: &[Value]| objects.iter().for_each(|object| drop(s.host.apply(object.clone())));
    let first = pack("extra", "one");
    apply(&first);
    Source::new(&s.host, "FederatedResource", "web").wait_synced();
    let uid = a.uid("ConfigMap", "extra");
    // Nothing in the source follows a password.
    assert_eq!(pack("extra", "two").last(), first.last());

    let second = pack("more", "two");
    let names = |objects: &[Value]| objects[..2].iter().map(|it| it["metadata"]["name"].clone()).collect::<Vec<_>>();
    assert!(names(&second).iter().all(|name| !names(&first).contains(name)), "{:?}", names(&second));
    apply(&second[..2]);
    s.barrier();
    assert_eq!(secret_value(&a.get("Secret", "keys"), "password"), "one");
    apply(&second);
    a.wait("Secret", "keys", |secret| secret_value(secret, "password") == "two");
    assert_eq!(a.uid("ConfigMap", "extra"), uid);
}

#[test]
fn pack_keeps_out_of_the_source_what_a_chart_puts_into_a_secret_and_validate_names_slips_in_values() {
    let s = Scenario::new(&["a"]);
    let data = json!({
        "seed": "{{ .Values.seed }}", "pin": "{{ .Values.pin }}", "auth": "{{ .Values.db.login | b64enc }}",
        "sum": "{{ .Values.salt | sha256sum }}", "random": "{{ randAlpha 8 }}",
    });
    let secret = manifest("v1", "Secret", "keys-{{ .Values.size }}", json!({"stringData": data}));
    let chart = Chart::new("plain", &secret.to_string());
    chart.write("values.schema.json", r#"{"properties": {"db": {"properties": {"mode": {"enum": ["fast"]}}}}}"#);
    s.write_file("values.yaml", b"{seed: hunter2, size: 1, pin: 12, db: {login: me, mode: fast}, salt: pepper}");
    let flags = ["pack", "web", "--chart", chart.dir.to_str().unwrap(), "-f", "values.yaml", "--all-clusters"];
    let mut packed = yaml_documents(&with_helm(&s, &flags).ok());
    let helm = &mut packed.last_mut().unwrap()["spec"]["content"][0]["helm"];
    assert_eq!(helm["values"], json!({"size": 1, "db": {"mode": "fast"}}));

    helm["clusterValues"] = json!([{"clusters": ["aa"], "values": {"size": null, "name": "${cluster.name}"}}]);
    write_stream(&s, "packed.yaml", &packed);
    let said = with_helm(&s, &["validate", "packed.yaml", "config.yaml"]).stderr;
    for words in ["drops the nulls", "without `expand: true`", "no cluster aa is registered"] {
        assert_contains(&said, words);
    }
    assert_contains(&s.cli(&["diff", "-f", "packed.yaml", "--artifact", "."]).err(), "--artifact needs --config");
}

#[test]
fn a_packed_chart_is_previewed_with_its_hooks_and_its_restarts() {
    let s = Scenario::new(&["a"]);
    let (a, chart) = (s.member("a"), Chart::shop(None));
    chart.write(".helmignore", "private.txt\n");
    chart.write("private.txt", "kind: Secret\nstringData: {key: hunter2}\n");
    let _daemon = s.start_with_helm();
    let pack = |values: Value| {
        s.write_file("values.yaml", values.to_string().as_bytes());
        let packed = with_helm(
            &s,
            &["pack", "web", "--chart", chart.dir.to_str().unwrap(), "-f", "values.yaml", "--clusters", "a"],
        )
        .ok();
        s.write_file("packed.yaml", packed.as_bytes());
        yaml_documents(&packed)
    };
    let objects = pack(json!({"password": "hunter2", "zone": "eu"}));
    assert_eq!(
        objects.iter().map(|it| text(&it["kind"])).collect::<Vec<_>>(),
        ["ConfigMap", "Secret", "FederatedResource"]
    );
    assert_eq!(objects[2]["spec"]["content"][0]["helm"]["values"], json!({"zone": "eu"}));

    pack(json!({"zone": "eu"}));
    assert_contains(&with_helm(&s, &["render", "-f", "packed.yaml", "--config", "config.yaml"]).ok(), "zone: eu");
    s.kubectl(&["apply", "-f", "packed.yaml"]).ok();
    Source::new(&s.host, "FederatedResource", "web").wait_synced();
    a.proxy.clear_log();
    for flags in [&[][..], &["--config", "config.yaml"]] {
        let diff = || with_helm(&s, &[&["diff", "-f", "packed.yaml"], flags].concat());
        pack(json!({"zone": "eu"}));
        assert_contains(&diff().ok(), "No changes.");
        pack(json!({"zone": "eu", "image": "shop:2", "hooks": true}));
        let shown = diff().stdout;
        assert_contains(&shown, "~ change Deployment/web (restarts its pods)");
        assert!(shown.contains("+ create Job/web-migrate") && !shown.contains("Job/web-prepare"), "{shown}");
    }
    assert_eq!(a.proxy.writes(), []);
    pack(json!({"replicas": -1}));
    assert_contains(&with_helm(&s, &["validate", "packed.yaml"]).err(), "replicas");
}

#[test]
fn a_release_made_by_helm_install_is_taken_over_with_no_restart_and_no_hook() {
    let (s, site) = (Scenario::new(&["a"]), Site::start());
    let (a, chart) = (s.member("a"), Chart::shop(None));
    chart.replace(
        "templates/deployment.yaml",
        "      annotations:\n",
        "      annotations:\n        revision: '{{ .Release.Revision }}'\n",
    );
    site.publish(&[&chart]);
    let _daemon = s.start_with_helm();
    for (name, program) in [("three", Program::Helm3), ("four", Program::Helm4)] {
        let helm = |args: &[&str]| run(s.as_admin(program.command()).args(args).args(["--kube-context", "a"]));
        for verb in ["install", "upgrade"] {
            helm(&[verb, name, chart.dir.to_str().unwrap(), "--no-hooks", "--set", "hooks=true,zone=eu,cache.size=9"])
                .ok();
        }
        let running = || {
            json!([
                a.get("Deployment", name)["spec"],
                a.uid("Deployment", name),
                a.get("Secret", &format!("{name}-keys"))["data"]
            ])
        };
        let before = running();
        assert_contains(
            &with_helm(&s, &["import", "helm", name, "--member-context", "a"]).err(),
            "--repository or --chart",
        );
        let imported = with_helm(&s, &["import", "helm", name, "--member-context", "a", "--repository", &site.url()]);
        let retire = imported.stderr.lines().find(|line| line.starts_with("  kubectl")).unwrap().to_owned();
        s.write_file("imported.yaml", imported.ok().as_bytes());
        let shown = with_helm(&s, &["diff", "-f", "imported.yaml", "--config", "config.yaml"]).stdout;
        assert!(
            shown.contains("~ adopt Deployment") && !shown.contains("restart") && !shown.contains("Job/"),
            "{shown}"
        );

        s.kubectl(&["apply", "-f", "imported.yaml"]).ok();
        let source = Source::new(&s.host, "FederatedResource", name);
        source.edit(json!({"restartOnChange": true}));
        source.wait_synced();
        assert_eq!((running(), a.list("Job")), (before.clone(), vec![]));
        s.kubectl(&retire.split_whitespace().skip(1).collect::<Vec<_>>()).ok();
        assert_contains(&helm(&["uninstall", name]).err(), "not found");
        assert_eq!(running(), before);
    }
}

#[test]
fn a_release_without_subcharts_is_imported_from_its_record_and_a_change_by_hand_is_named() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", &s.id, json!({}));
    let secret = manifest("v1", "Secret", "dsn", json!({"stringData": {"dsn": "{{ .Values.dsn }}"}}));
    let mut workload = deployment("web", "web:1{{ .Values.suffix }}", 1);
    let env = json!([{"name": "EMPTY", "value": ""}, {"name": "BUILD", "value": "{{ .Values.build }}"}]);
    workload["spec"]["template"]["spec"]["containers"][0]["env"] = env;
    let chart = Chart::new("plain", &format!("{workload}\n---\n{role}\n---\n{secret}"));
    chart.write("values.yaml", "suffix: -debug");
    run(s
        .as_admin(Program::Helm4.command())
        .args(["install", "web", "--kube-context", "a", "--set", "dsn=db://me:hunter2,suffix=null,build=20261231"])
        .arg(&chart.dir))
    .ok();
    let import = || with_helm(&s, &["import", "helm", "web", "--member-context", "a", "--archive-namespace", &s.id]);
    let imported = import().ok();
    assert!(imported.contains("kind: ClusterFederatedResource") && !imported.contains("hunter2"), "{imported}");
    // Were it pinned, no later value would land.
    assert!(!imported.contains("createOnly"), "{imported}");
    s.write_file("imported.yaml", imported.as_bytes());
    chart.replace("Chart.yaml", "1.0.0", "1.1.0");
    let flags = ["import", "helm", "web", "--member-context", "a", "--chart", chart.dir.to_str().unwrap()];
    assert_contains(&with_helm(&s, &flags).err(), "is not version \"1.0.0\"");

    s.kubectl(&["--context", "a", "set", "image", "deployment/web", "web=web:hotfix"]).ok();
    let warned = import();
    assert!(warned.code == 3 && warned.stderr.contains("image has been changed"), "{}", warned.stderr);
    s.kubectl(&["--context", "a", "set", "image", "deployment/web", "web=web:1"]).ok();
    let (_daemon, before) = (s.start_with_helm(), a.get("Deployment", "web")["spec"].take());
    s.kubectl(&["apply", "-f", "imported.yaml"]).ok();
    Source::new(&s.host, "ClusterFederatedResource", "web").wait_synced();
    assert_eq!(
        (a.get("Deployment", "web")["spec"].take(), secret_value(&a.get("Secret", "dsn"), "dsn")),
        (before, "db://me:hunter2".into())
    );
}

#[test]
fn the_previews_refuse_what_the_host_cannot_store_and_warn_of_a_hook_under_resources() {
    let s = Scenario::new(&["a"]);
    let source = |resources: Value| {
        manifest(
            "fedsync.io/v1alpha1",
            "FederatedResource",
            "web",
            json!({"spec": {"placement": {"clusters": ["a"]}, "resources": resources}}),
        )
    };
    let large = source(json!(["one", "two"].map(|name| config_map(name, &"x".repeat(850_000)))));
    write_stream(&s, "large.yaml", std::slice::from_ref(&large));
    for command in [&["validate"][..], &["render", "--config", "config.yaml"], &["diff", "--config", "config.yaml"]] {
        assert_contains(
            &s.cli(&[command, &["-f", "large.yaml"]].concat()).err(),
            "the host stores no object above 1.5 MiB",
        );
    }
    assert!(!s.host.try_apply(large).is_ok());

    let job = manifest("batch/v1", "Job", "wipe", json!({"metadata": {"annotations": {"helm.sh/hook": "pre-delete"}}}));
    write_stream(&s, "hook.yaml", &[source(json!([job]))]);
    assert_contains(&s.cli(&["validate", "hook.yaml"]).stderr, "Job/wipe: helm.sh/hook counts only in spec.content");
}

#[test]
fn diff_says_what_an_adoption_drops_and_whether_pods_restart() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let [mut loaded, harmless] = ["loaded", "harmless"].map(|name| deployment(name, "web:1", 1));
    let wanted = json!([loaded, harmless]);
    let containers = json!([{"name": "loaded", "image": "web:1", "env": [{"name": "MODE", "value": "x"}]}, {"name": "sidecar", "image": "side:1"}]);
    loaded["spec"]["template"]["spec"]["containers"] = containers;
    a.create(loaded);
    a.create(merged(harmless, json!({"spec": {"minReadySeconds": 5}})));
    let spec = json!({"placement": {"clusters": ["a"]}, "adopt": true, "resources": wanted});
    write_stream(&s, "web.yaml", &[manifest("fedsync.io/v1alpha1", "FederatedResource", "web", json!({"spec": spec}))]);
    let shown = s.cli(&["diff", "-f", "web.yaml", "--config", "config.yaml"]).stdout;
    for line in [
        "~ adopt Deployment/loaded (restarts its pods)",
        "containers[0].env[0].name",
        "containers[1].name",
        "~ adopt Deployment/harmless\n      - spec.minReadySeconds: 5\n",
    ] {
        assert_contains(&shown, line);
    }

    let (_daemon, before) = (s.start(), a.get("Deployment", "harmless")["spec"]["template"].take());
    s.federate("web", spec).wait_synced();
    assert_eq!(a.get("Deployment", "harmless")["spec"]["template"], before);
    assert_eq!(items(&a.get("Deployment", "loaded")["spec"]["template"]["spec"]["containers"]).len(), 1);
}

#[test]
fn diff_follows_objects_that_move_and_change_within_one_archive() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let mut workload = deployment("web", "web:1", 1);
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    let part = |folder: &str, value: &str| {
        let moved = [("web", workload.clone()), ("settings", config_map("settings", value))];
        let moved = moved.map(|(name, object)| (format!("{folder}/{name}.json"), object.to_string()));
        let own = ["one", "two"].map(|name| (format!("{name}/own.json"), config_map(name, "v1").to_string()));
        let files: Vec<_> = moved.iter().chain(&own).map(|(name, text)| (name.as_str(), text.as_str())).collect();
        manifest(
            "v1",
            "ConfigMap",
            "part",
            json!({"binaryData": {"archive.tar.gz": BASE64_STANDARD.encode(tar_gz(&files))}}),
        )
    };
    s.host.apply(part("one", "v1"));
    for name in ["one", "two"] {
        let entry = json!({"archive": {"kind": "ConfigMap", "names": ["part"]}, "path": name});
        s.federate(name, json!({"content": [entry], "restartOnChange": true})).wait_synced();
    }
    write_stream(&s, "part.yaml", &[part("two", "v2")]);
    let shown = s.cli(&["diff", "-f", "part.yaml", "--config", "config.yaml"]).stdout;
    let line = shown.lines().find(|line| line.contains("adopt Deployment/web"));
    assert!(line.is_some_and(|line| line.contains("restarts its pods")) && !shown.contains("first"), "{shown}");
}
