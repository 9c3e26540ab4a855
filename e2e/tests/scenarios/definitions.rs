//! A definition serves a kind, and says what is wrong with itself.

use fedsync_e2e::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// A definition in the scenario's own group, named like its kind in lower case.
pub struct Kind<'a> {
    s: &'a Scenario,
    kind: &'static str,
    name: String,
}

impl<'a> Kind<'a> {
    /// Applies it, with `spec` merged into a definition that goes to every member.
    pub fn apply(s: &'a Scenario, kind: &'static str, spec: Value) -> Self {
        let name = kind.to_lowercase();
        let base = json!({
            "schema": {"apiVersion": "v1", "group": s.group(), "kind": kind},
            "federation": {"placement": {"clusterSelector": {}}},
        });
        s.host.apply(json!({
            "apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedDefinition",
            "metadata": {"name": name}, "spec": merged(base, spec),
        }));
        Self { s, kind, name }
    }

    /// [`Self::apply`], and waits until it is ready.
    #[track_caller]
    pub fn serve(s: &'a Scenario, kind: &'static str, spec: Value) -> Self {
        let kind = Self::apply(s, kind, spec);
        kind.wait_ready();
        kind
    }

    pub fn edit(&self, spec: Value) {
        self.s.host.patch("FederatedDefinition", &self.name, json!({"spec": spec}));
    }

    #[track_caller]
    pub fn wait(&self, holds: impl Fn(&Value) -> bool) -> Value {
        self.s.host.wait("FederatedDefinition", &self.name, |definition| {
            definition["status"]["observedGeneration"] == definition["metadata"]["generation"] && holds(definition)
        })
    }

    #[track_caller]
    pub fn wait_ready(&self) -> Value {
        self.wait(|definition| condition(definition, "Ready")["status"] == "True")
    }

    /// Waits until it is refused, and returns why.
    #[track_caller]
    pub fn wait_refused(&self) -> String {
        let definition = self.wait(|definition| condition(definition, "Ready")["reason"] == "DefinitionInvalid");
        text(&condition(&definition, "Ready")["message"]).to_owned()
    }

    #[track_caller]
    pub fn wait_updated(&self, count: usize) -> Value {
        self.wait(|definition| {
            definition["status"]["instances"] == count && definition["status"]["updatedInstances"] == count
        })
    }

    pub fn manifest(&self, name: &str, spec: Value) -> Value {
        json!({"apiVersion": format!("{}/v1", self.s.group()), "kind": self.kind, "metadata": {"name": name}, "spec": spec})
    }

    #[track_caller]
    pub fn instance(&self, name: &str, spec: Value) -> Source {
        self.s.apply_source(self.manifest(name, spec))
    }

    #[track_caller]
    pub fn instance_in(&self, namespace: &str, name: &str, spec: Value) -> Source {
        self.s.apply_source(merged(self.manifest(name, spec), json!({"metadata": {"namespace": namespace}})))
    }
}

/// A resource that is the ConfigMap `<instance>-<id>`.
pub fn settings(id: &str, value: &str) -> Value {
    json!({"id": id, "template": config_map(&format!("${{schema.metadata.name}}-{id}"), value)})
}

#[track_caller]
pub fn wait_value(member: &Api, name: &str, value: &str) {
    member.wait_field("ConfigMap", name, "/data/value", json!(value));
}

/// Runs the commands of one section of the guide, in the scenario's namespace.
fn follow_guide(s: &Scenario, section: &str) -> String {
    let guide = std::fs::read_to_string(format!("{ROOT}/docs/guides/self-service.md")).unwrap();
    let section = guide.split("\n## ").find(|text| text.starts_with(section)).unwrap();
    let block = section.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let mut printed = String::new();
    for line in block.lines().filter(|line| !line.contains("create namespace")) {
        let line = line.replace("-n shop", &format!("-n {}", s.id));
        let line = line.replace("config/", &format!("{ROOT}/config/"));
        // Every other part is in single quotes, where a space does not end a word.
        let words = line.split('\'').zip([" ", "\0"].iter().cycle()).map(|(part, space)| part.replace(' ', space));
        let words: Vec<_> = words.collect::<String>().split(' ').map(|word| word.replace('\0', " ")).collect();
        printed = s.kubectl(&words[1..].iter().map(String::as_str).collect::<Vec<_>>()).ok();
    }
    printed
}

#[test]
fn the_guide_and_its_samples_work() {
    let s = Scenario::with_workloads(&["a", "b"]);
    s.configure_member("a", json!({"labels": {"region": "eu"}}));
    let (a, b) = (s.member("a"), s.member("b"));
    let _daemon = s.start();
    let address = |member: &Link, name| text(&member.get("Service", name)["spec"]["clusterIP"]).to_owned();

    follow_guide(&s, "1.");
    follow_guide(&s, "2.");
    let addresses = follow_guide(&s, "3.");
    assert_eq!(addresses, format!("{} {}", address(&a, "storefront"), address(&b, "storefront")));
    assert_eq!(a.get("ConfigMap", "storefront")["data"], json!({"GREETING": "hello", "REGION": "eu"}));
    assert_eq!(b.get("ConfigMap", "storefront")["data"]["REGION"], "unknown");
    assert!(!a.exists("Ingress", "storefront"));

    let storefront = Source::new(&s.host, "WebApp", "storefront");
    for member in [&a, &b] {
        member.kubelet().start_all("Deployment", "storefront");
    }
    storefront.wait_ready();
    storefront.wait(|app| member_status(app, "b")["outputs"]["available"] == 2);

    let checksum = |deployment: &Value| deployment["spec"]["template"]["metadata"]["annotations"]["checksum"].clone();
    let before = checksum(&b.get("Deployment", "storefront"));
    follow_guide(&s, "4.");
    b.wait_field("ConfigMap", "storefront", "/data/GREETING", json!("welcome"));
    b.wait("Deployment", "storefront", |deployment| checksum(deployment) != before);
    storefront.edit(json!({"host": "shop.example.com"}));
    a.wait_field("Ingress", "storefront", "/spec/rules/0/host", json!("shop.example.com"));

    follow_guide(&s, "5.");
    let site = s.apply_source(json!({
        "apiVersion": "apps.fedsync.io/v1alpha1", "kind": "Site", "metadata": {"name": "docs"},
        "spec": {"image": "docs:1", "greetings": {"en": "hello", "fr": "salut"}},
    }));
    site.wait_synced();
    let routes = json!({"docs-en": address(&a, "docs-en"), "docs-fr": address(&a, "docs-fr")});
    assert_eq!(a.get("ConfigMap", "docs-routes")["data"], routes);
    assert_eq!(s.host.list("WebApp").len(), 1, "a nested instance is not stored");
    site.delete();
    site.wait_gone();

    follow_guide(&s, "6.");
    assert_eq!(a.list("Deployment"), [] as [Value; 0]);
}

#[test]
fn the_served_kind_validates_instances_and_stores_no_default() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let schema = json!({
        "types": {
            "Range": {"low": "integer | default=2", "high": "integer | default=5", "step": {"size": "float | default=1"}},
            "Log": {"level": "string | default=info", "sinks": "[]string | default=[\"out\"] maxItems=5"},
            "Port": {"name": "string | required=true", "protocol": "string | default=TCP", "number": "integer | default=80"},
        },
        "spec": {
            "image": "string | required=true pattern=^[a-z]+$",
            "tier": "string | required=true enum=dev,prod default=dev",
            "disk-size": "integer | immutable=true default=10",
            "zone": "string | immutable=true",
            "range": "Range | validation=\"self.low <= self.high && self.step.size > 0.5\"",
            "ports": "[]Port | listType=map listMapKey=name listMapKey=protocol maxItems=9 validation=\"self.all(p, p.number > 0)\"",
            "class": "string | immutable=true default=fast",
            "zones": "[]string | immutable=true default=[\"a\"]",
            "limits": "Range | immutable=true",
            "log": "Log | validation=\"self.level.startsWith('i') && self.sinks.all(s, s != 'x') && self.?level.value() != 'ii'\"",
            "peers": "[]Port | uniqueItems=true",
            "extra": "object | immutable=true",
            "tags": "map[string]string | immutable=true default={}",
        },
        "status": {"member": "${cluster.name}"},
        "shortNames": ["ap"],
        "additionalPrinterColumns": [{"name": "Member", "type": "string", "jsonPath": ".status.member"}],
    });
    let app = Kind::serve(&s, "App", json!({"schema": schema, "resources": [settings("tier", "${schema.spec.tier}")]}));
    let crd = s.host.get("CustomResourceDefinition", &format!("apps.{}", s.group()));
    assert_eq!(crd["metadata"]["ownerReferences"], Value::Null);

    let given = json!({"image": "web", "range": {"high": 3}, "ports": [{"name": "http"}], "extra": {"any": [1]}});
    let web = app.instance("web", given.clone());
    let stored = merged(given.clone(), json!({"ports": [{"name": "http", "protocol": "TCP"}]}));
    assert_eq!(web.wait_synced()["spec"], stored);
    wait_value(&s.member("a"), "web-tier", "dev");
    let table = s.kubectl(&["get", "ap"]).ok();
    assert_eq!(table.split_whitespace().collect::<Vec<_>>(), ["NAME", "MEMBER", "web", "a"]);

    let set = merged(given, json!({"zone": "x", "disk-size": 10, "log": {"sinks": ["a"]}}));
    app.instance("web", set.clone());
    for (change, problem) in [
        (json!({"image": null}), "spec.image: Required"),
        (json!({"image": "Web"}), "should match"),
        (json!({"tier": "test"}), "Unsupported value"),
        (json!({"range": {"high": 1}}), "failed rule: self.low <= self.high"),
        (json!({"range": {"step": {"size": 0.25}}}), "failed rule: self.low <= self.high"),
        (json!({"ports": [{"name": "a", "number": 0}]}), "failed rule: self.all"),
        (json!({"disk-size": 11}), "spec.disk-size is immutable"),
        (json!({"class": "slow"}), "spec.class is immutable"),
        (json!({"zones": []}), "spec.zones is immutable"),
        (json!({"limits": {"low": 1}}), "spec.limits is immutable"),
        (json!({"tags": {"a": "b"}}), "spec.tags is immutable"),
        (json!({"log": {"level": "debug"}}), "failed rule: self.level"),
        (json!({"zone": "y"}), "spec.zone is immutable"),
        (json!({"zone": null}), "spec.zone is immutable"),
    ] {
        let reply = s.host.try_apply(app.manifest("web", merged(set.clone(), change)));
        assert_contains(text(&reply.json()["message"]), problem);
    }
}

#[test]
fn a_bad_definition_says_why_and_works_once_it_is_fixed() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let app = Kind::apply(&s, "App", json!({"resources": [settings("one", "${math.pow(1)}")]}));
    assert_contains(
        &app.wait_refused(),
        "resource one: template.data.value: ${math.pow(1)}: unknown function math.pow",
    );
    assert!(!s.host.exists("CustomResourceDefinition", &format!("apps.{}", s.group())));

    let deep = format!("${{{}1{}}}", "(".repeat(3000), ")".repeat(3000));
    for (resources, problem) in [
        (json!([settings("one", "${two.data.value}")]), "unknown variable two"),
        (
            json!([settings("one", "${two.data.value}"), settings("two", "${one.data.value}")]),
            "cycle: one -> two -> one",
        ),
        (json!([settings("one", "${schema.spec.typo}")]), "unknown field schema.spec.typo"),
        (json!([merged(settings("one", "x"), json!({"readyWhem": []}))]), "readyWhem: unknown field"),
        (json!([settings("cluster", "x")]), "the name cluster is reserved"),
        (json!([settings("one", &deep)]), "more than 64 levels deep"),
    ] {
        app.edit(json!({"resources": resources}));
        assert_contains(&app.wait_refused(), problem);
    }
    // Only the API server can judge this one.
    app.edit(json!({"schema": {"spec": {"n": "integer | validation=self.nope"}}, "resources": []}));
    assert_contains(&app.wait_refused(), "self.nope");

    let resources = [settings("two", "${one.data.value}!"), settings("one", "fixed")];
    app.edit(json!({"schema": {"spec": null}, "resources": resources}));
    assert_eq!(app.wait_ready()["status"]["topologicalOrder"], json!(["one", "two"]));
    app.instance("web", json!({})).wait_ready();
    wait_value(&s.member("a"), "web-two", "fixed!");
}

#[test]
fn an_instance_can_narrow_its_placement_and_be_suspended() {
    let s = Scenario::new(&["a", "b", "c"]);
    let _daemon = s.start();
    let app = Kind::serve(
        &s,
        "App",
        json!({
            "resources": [settings("one", "v1")],
            "federation": {"placement": {"clusters": ["a", "b"]}},
        }),
    );
    let narrow = app.instance("narrow", json!({"federation": {"placement": {"clusters": ["b", "c"]}}}));
    let paused = app.instance("paused", json!({}));
    narrow.wait_synced();
    paused.wait_synced();
    let placed = s.members().into_iter().filter(|member| member.exists("ConfigMap", "narrow-one"));
    assert_eq!(placed.map(|member| member.name.clone()).collect::<Vec<_>>(), ["b"]);

    paused.edit(json!({"federation": {"suspend": true}}));
    paused.wait_state("b", "Suspended");
    app.edit(json!({"resources": [settings("one", "v2")]}));
    wait_value(&s.member("b"), "narrow-one", "v2");
    s.barrier();
    assert_eq!(s.member("b").get("ConfigMap", "paused-one")["data"]["value"], "v1");
    paused.edit(json!({"federation": null}));
    wait_value(&s.member("b"), "paused-one", "v2");
}

#[test]
fn a_namespaced_instance_stays_in_its_namespace_unless_the_author_says_otherwise() {
    let s = Scenario::new(&["a"]);
    let other = s.add_namespace("other");
    let elsewhere = s.member("a").within(&other);
    elsewhere.create(config_map("private", "theirs"));
    let _daemon = s.start();
    let writes = merged(settings("out", "v1"), json!({"template": {"metadata": {"namespace": other}}}));
    let reads = json!({"id": "theirs", "externalRef": {
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "private", "namespace": other},
    }});
    let writer = Kind::serve(&s, "Writer", json!({"resources": [writes]}));
    let reader = Kind::serve(&s, "Reader", json!({"resources": [reads, settings("copy", "${theirs.data.value}")]}));
    writer.instance("w", json!({})).wait_reason("a", "NotAllowed");
    reader.instance("r", json!({})).wait_reason("a", "NotAllowed");
    assert!(!elsewhere.exists("ConfigMap", "w-out") && !s.member("a").exists("ConfigMap", "r-copy"));

    for kind in [&writer, &reader] {
        kind.edit(json!({"federation": {"unconfined": true}}));
    }
    wait_value(&elsewhere, "w-out", "v1");
    wait_value(&s.member("a"), "r-copy", "theirs");

    let wide = Kind::serve(&s, "Wide", json!({"schema": {"scope": "Cluster"}, "resources": [writes]}));
    wide.instance("all", json!({})).wait_ready();
    wait_value(&elsewhere, "all-out", "v1");
}

#[test]
fn a_definition_that_is_deleted_before_its_instance_strands_no_finalizer() {
    for restart in [false, true] {
        let s = Scenario::new(&["a"]);
        let mut daemon = s.start();
        let app = Kind::serve(&s, "App", json!({"resources": [settings("one", "v1")]}));
        let web = app.instance("web", json!({}));
        web.wait_synced();

        s.host.delete("FederatedDefinition", "app");
        app.wait(|definition| condition(definition, "Reconciling")["reason"] == "DependentsRemain");
        if restart {
            daemon.restart();
        }
        s.barrier();
        assert!(s.host.exists("FederatedDefinition", "app") && s.member("a").exists("ConfigMap", "web-one"));

        web.delete();
        web.wait_gone();
        assert!(!s.member("a").exists("ConfigMap", "web-one"));
        s.host.wait_gone("FederatedDefinition", "app");
    }
}

#[test]
fn kubectl_explain_shows_a_default_that_no_instance_stores() {
    let s = Scenario::new(&["a"]);
    let mut daemon = s.start();
    let spec = |default: &str| json!({"text": format!("string | default={default} description=Shown.")});
    let resources = [settings("text", "${schema.spec.text}")];
    let kind = Kind::serve(&s, "Sign", json!({"schema": {"spec": spec("hello")}, "resources": resources}));
    let sign = kind.instance("door", json!({}));
    for default in ["hello", "goodbye"] {
        kind.edit(json!({"schema": {"spec": spec(default)}}));
        wait_value(&s.member("a"), "door-text", default);
        wait_for("the default in kubectl explain", || {
            let shown = s.kubectl(&["explain", "sign.spec", &format!("--api-version={}/v1", s.group())]).stdout;
            if shown.contains("Shown.") && shown.contains(&format!("Default: \"{default}\"")) {
                Ok(())
            } else {
                Err(shown)
            }
        });
        assert_eq!(sign.get()["spec"], json!({}));
    }
    kind.wait_updated(1);
    s.host.proxy.clear_log();
    daemon.restart();
    s.barrier();
    assert!(s.host.proxy.writes().iter().all(|write| !write.path.contains("/customresourcedefinitions/")));
}
