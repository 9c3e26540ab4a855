//! Whole renders of plain sources.

use super::*;
use crate::{api::Reason, model::Hash};

fn web(replicas: Value) -> Value {
    object("Deployment.apps", "web", json!({"spec": {"replicas": replicas}}))
}

fn with_data(kind: &str, value: &str) -> Value {
    object(kind, "a", json!({"data": {"key": value}}))
}

fn on_host(mut template: Value, version: &str) -> Value {
    patch::merge(&mut template, &json!({"metadata": {"namespace": "shop", "uid": "u", "resourceVersion": version}}));
    template
}

fn overridden(manifest: Value, entry: Value) -> Rendered {
    render("shop", json!({"resources": [manifest, bare("Other", "b")], "overrides": [entry]}))
}

#[test]
fn objects_land_in_the_namespace_that_their_scope_allows() {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [bare("Secret", "b"), bare("Unserved", "c")]});
    let rendered = render("shop", json!({"resources": [bare("ConfigMap", "a"), list]}));
    assert_eq!(keys(&rendered), ["ConfigMap/shop/a", "Secret/shop/b", "Unserved/shop/c"]);
    assert_eq!(content(&rendered, 0), object("ConfigMap", "a", inside("shop")));
    assert!(rendered.is_complete() && rendered.bodies[1].sensitive && !rendered.bodies[0].sensitive);

    let stray = object("ClusterRole", "r", inside("x"));
    let rendered =
        render("", json!({"resources": [stray, object("Secret", "b", inside("x")), bare("ConfigMap", "a")]}));
    assert_eq!(keys(&rendered), ["ClusterRole/r", "Secret/x/b"]);
    assert_eq!(content(&rendered, 0), bare("ClusterRole", "r"));
    assert_starts(problem(&rendered), "ConfigMap/a RenderFailed: metadata.namespace is required");
}

#[test]
fn a_namespaced_source_cannot_get_out_by_manifest_expression_or_override() {
    let by_manifest = [
        object("ConfigMap", "a", inside("other")),
        object("Unserved", "a", inside("other")),
        object("ConfigMap", "a", inside("${cluster.labels.region}")),
        bare("ClusterRole", "a"),
        bare("FederatedResource.fedsync.io", "a"),
        bare("WebApp.apps.fedsync.io", "a"),
    ]
    .map(|manifest| render("shop", json!({"expand": true, "resources": [manifest, bare("Other", "b")]})));
    let by_override = [
        inside("other"),
        json!({"kind": "ClusterRole"}),
        json!({"apiVersion": "fedsync.io/v1"}),
        json!({"metadata": {"name": "z"}}),
        json!({"metadata": null}),
        json!({"metadata": {"labels": {"fedsync.io/federation": "x"}}}),
        json!({"metadata": {"annotations": {"fedsync.io/owner": "x"}}}),
    ]
    .map(|merge| overridden(bare("ConfigMap", "a"), json!({"target": {"name": "a"}, "merge": merge})));
    for rendered in by_manifest.iter().chain(&by_override) {
        assert!(problem(rendered).contains(" NotAllowed: "), "{rendered:?}");
        assert_eq!(keys(rendered), ["Other/shop/b"]);
    }
    assert!(render("shop", json!({"resources": [bare("Thing.notfedsync.io", "a")]})).is_complete());
    let fan_out = plain("shop", 1, json!({"placement": {"namespaceSelector": {}}}), &[]);
    assert_eq!(fan_out.unwrap_err().reason, Reason::NotAllowed);
}

#[test]
fn a_malformed_source_is_refused_by_field() {
    let one = |manifest: Value| json!({"resources": [manifest]});
    let selector = json!({"matchExpressions": [{"key": "a", "operator": "In"}]});
    for (spec, start) in [
        (one(json!("text")), "spec.resources[0]: must be a manifest"),
        (one(json!({"kind": "ConfigMap"})), "spec.resources[0]: apiVersion"),
        (one(bare("Thing../x", "a")), "spec.resources[0]: apiVersion"),
        (one(bare("Config Map", "a")), "spec.resources[0]: kind"),
        (one(object("Pod", "a", json!({"metadata": {"name": null}}))), "spec.resources[0]: metadata.name is required"),
        (one(bare("Pod", "../secrets/a")), "spec.resources[0]: metadata.name must"),
        (one(object("Pod", "a", inside(".."))), "spec.resources[0]: metadata.namespace must"),
        (one(json!({"kind": "List", "items": [{}]})), "spec.resources[0].items[0]: apiVersion"),
        (
            json!({"resources": [bare("Pod", "a"), object("Pod", "a", inside("shop"))]}),
            "spec.resources[1]: Pod/shop/a is also spec.resources[0]",
        ),
        (one(bare("ConfigMap", "a")), "spec.resources[0]: ConfigMap/shop/a is also a template"),
        (json!({"overrides": [{"clusterSelector": selector}]}), "spec.overrides[0].clusterSelector: operator"),
        (json!({"createOnly": [{"paths": ["data.a"]}]}), "spec.createOnly[0].paths[0]: must be a JSON Pointer"),
        (json!({"createOnly": [{"paths": ["/metadata/annotations"]}]}), "spec.createOnly[0].paths[0]: may not"),
        (json!({"health": [{"readyWhen": ["${nope}"]}]}), "spec.health[0].readyWhen[0]"),
        (json!({"expand": true, "resources": [with_data("Pod", "${nope}")]}), "spec.resources[0].data.key"),
        (json!({"overrides": vec![json!({}); 1001]}), "spec.overrides: has 1001 entries"),
    ] {
        assert_starts(plain("shop", 1, spec, &[on_host(bare("ConfigMap", "a"), "1")]).unwrap_err().message, start);
    }
}

#[test]
fn objects_that_turn_out_to_be_one_are_a_problem() {
    let twins = [object("ClusterRole", "r", inside("x")), bare("ClusterRole", "r")];
    let rendered = render("", json!({"resources": twins}));
    assert_starts(problem(&rendered), "ClusterRole/r RenderFailed: the source has this object more than once");
    assert_eq!(rendered.bodies.len(), 1);
}

#[test]
fn overrides_apply_in_order_to_their_clusters_and_targets() {
    let set = |value| json!([{"op": "replace", "path": "/data/key", "value": value}]);
    let rendered = render(
        "shop",
        json!({"resources": [with_data("ConfigMap", "base"), with_data("Other", "base")], "overrides": [
            {"target": {"kind": "ConfigMap"}, "patch": set("first")},
            {"target": {"kind": "ConfigMap", "group": ""}, "clusters": ["eu-1"], "patch": set("second"),
             "merge": {"apiVersion": "v2", "data": {"key": "merged", "more": "x"}}},
            {"clusters": ["us-1"], "target": {"name": "elsewhere"}, "patch": set("third")},
            {"target": {"name": "typo"}, "patch": set("fourth")},
        ]}),
    );
    assert_eq!(content(&rendered, 0)["data"], json!({"key": "second", "more": "x"}));
    assert_eq!((&*rendered.bodies[0].version, &content(&rendered, 1)["data"]["key"]), ("v2", &json!("base")));
    assert_eq!(rendered.warnings, ["spec.overrides[3].target matches no object"]);
}

#[test]
fn a_failure_of_one_object_spares_the_others_and_quotes_no_value() {
    let annotated = |key: &str| json!({"merge": {"metadata": {"annotations": {key: "hunter2"}}}});
    for (mut entry, message) in [
        (json!({"patch": [{"op": "remove", "path": "/no"}]}), "spec.overrides[0]: patch[0]: cannot remove /no"),
        (
            json!({"patch": [{"op": "test", "path": "/data/key", "value": "hunter22"}]}),
            "spec.overrides[0]: patch[0]: cannot test",
        ),
        (json!({"patch": ["hunter2"]}), "spec.overrides[0]: patch[0]: needs op"),
        (json!({"merge": {"stringData": {"pin": ["hunter2"]}}}), "stringData.pin must be a string"),
        (json!({"merge": {"metadata": {"labels": "hunter2"}}}), "metadata.labels must be a map"),
        (annotated("fedsync.io/deletion-policy"), "annotation fedsync.io/deletion-policy must be Delete or Orphan"),
        (annotated("fedsync.io/on-immutable"), "annotation fedsync.io/on-immutable must be Recreate"),
    ] {
        entry["target"] = json!({"kind": "Secret"});
        let rendered = overridden(with_data("Secret", "hunter2"), entry);
        assert_starts(problem(&rendered), &format!("Secret/a RenderFailed: {message}"));
        assert_eq!(keys(&rendered), ["Other/shop/b"]);
        assert!(!format!("{rendered:?}").contains("hunter2"));
    }
}

#[test]
fn debug_output_and_expression_errors_hold_no_secret_data() {
    let template = on_host(with_data("Secret", "hunter2"), "1");
    let revision = plain("shop", 1, json!({}), std::slice::from_ref(&template)).unwrap();
    let rendered = revision.render(&cluster("eu"), None, &mut Fake::default());
    let broken = json!({"stringData": {"pin": "a${hunter2 +}"}});
    let inline = plain("shop", 1, json!({"expand": true, "resources": [object("Secret", "a", broken.clone())]}), &[]);
    let merged =
        plain("shop", 1, json!({"expand": true, "overrides": [{"merge": broken}]}), std::slice::from_ref(&template));
    let printed = format!(
        "{revision:?} {rendered:?} {:?} {:?}",
        TemplateObject::new(&template),
        [inline.unwrap_err(), merged.unwrap_err()]
    );
    assert!(!printed.contains("hunter2"), "{printed}");
}

#[test]
fn a_body_is_made_safe_whether_or_not_an_override_wrote_it() {
    let hooks = |config: Value| json!({"webhooks": [{"clientConfig": config}, {"clientConfig": {"caBundle": "eA=="}}]});
    for (kind, written, sent) in [
        (
            "Secret",
            json!({"data": {"a": "eA==", "b": "eA=="}, "stringData": {"a": "é"}}),
            json!({"data": {"a": "w6k=", "b": "eA=="}}),
        ),
        (
            "ConfigMap",
            json!({"metadata": {"ownerReferences": [], "deletionTimestamp": "x", "managedFields": []}}),
            json!({}),
        ),
        ("Hooks.admissionregistration.k8s.io", hooks(json!({"caBundle": ""})), hooks(json!({}))),
        (
            "ClusterRole.rbac.authorization.k8s.io",
            json!({"aggregationRule": {}, "rules": []}),
            json!({"aggregationRule": {}}),
        ),
        ("Job.batch", json!({"spec": {"ttlSecondsAfterFinished": 0}}), json!({"spec": {}})),
    ] {
        let base = object(kind, "a", inside("shop"));
        let mut whole = base.clone();
        patch::merge(&mut whole, &written);
        let direct = render("", json!({"resources": [whole]}));
        let mut expected = object(kind, "a", sent);
        if !kind.starts_with("Cluster") {
            patch::merge(&mut expected, &inside("shop"));
        }
        assert_eq!(content(&direct, 0), expected);
        assert_eq!(direct.warnings.len(), usize::from(kind == "Job.batch"));
        let mut overridden = render("", json!({"resources": [base], "overrides": [{"merge": written}]}));
        overridden.bodies[0].is_shared = direct.bodies[0].is_shared;
        assert_eq!(direct, overridden);
    }
}

#[test]
fn an_untouched_body_shares_its_bytes_among_members_and_sources() {
    let template = on_host(with_data("ConfigMap", "${literal}"), "1");
    let shared = Arc::new(TemplateObject::new(&template));
    let [first, second] = [("a", "eu"), ("b", "us")].map(|(name, region)| {
        let twice = [shared.clone(), shared.clone()];
        let revision = Revision::plain(
            &SourceKey::plain("shop", name),
            1,
            &settings(json!({"expand": true})),
            Parts { templates: twice.to_vec(), ..Parts::default() },
        );
        revision.unwrap().render(&cluster(region), None, &mut Fake::default())
    });
    assert!(first.is_complete() && first.bodies.len() == 1 && first.bodies[0].is_template);
    assert_eq!(first.bodies[0].json.as_ptr(), second.bodies[0].json.as_ptr());
}

#[test]
fn expressions_see_the_cluster_only_when_asked_to() {
    let spec = |expand| {
        json!({"expand": expand, "resources": [with_data("ConfigMap", "${cluster.labels.region}")],
               "overrides": [{"merge": {"data": {"name": "in ${cluster.name}"}}}]})
    };
    assert_eq!(content(&render("shop", spec(true)), 0)["data"], json!({"key": "eu", "name": "in eu-1"}));
    assert_eq!(content(&render("shop", spec(false)), 0)["data"]["key"], "${cluster.labels.region}");

    let resources = [bare("Pod", "a-${cluster.name}"), with_data("ConfigMap", "${cluster.labels.zone}")];
    let rendered = render("shop", json!({"expand": true, "resources": resources}));
    assert_eq!(keys(&rendered), ["Pod/shop/a-eu-1"]);
    assert_starts(problem(&rendered), "ConfigMap/a RenderFailed: spec.resources[1].data.key");
}

#[test]
fn the_expressions_of_all_objects_share_one_budget() {
    let costly =
        |n: usize| object("Pod", &n.to_string(), json!({"size": "${size(lists.range(50000 + size(cluster.name)))}"}));
    let rendered = render("shop", json!({"expand": true, "resources": Vec::from_iter((0..100).map(costly))}));
    assert!(!rendered.bodies.is_empty() && rendered.problems.len() > 50, "{:?}", rendered.problems.first());
}

#[test]
fn the_hash_leaves_out_what_is_set_only_once() {
    let body = |seed: &str, other: &str| {
        let secret = object("Secret", "a", json!({"stringData": {"seed": seed, "other": other}}));
        render("shop", json!({"resources": [secret], "createOnly": [{"paths": ["/stringData/seed"]}]})).bodies.remove(0)
    };
    assert_eq!(body("1", "1").keep, ["/data/seed"]);
    assert_eq!(body("1", "1").hash, body("2", "1").hash);
    assert_ne!(body("1", "1").hash, body("1", "2").hash);
}

#[test]
fn health_rules_judge_the_live_copy() {
    let spec = json!({"resources": [bare("Db", "a"), bare("Other", "b")],
                      "health": [{"target": {"kind": "Db"}, "readyWhen": ["${self.status.phase == 'Up'}"]}]});
    let revision = plain("shop", 1, spec, &[]).unwrap();
    let live = |status: Value| Some(object("Db", "a", json!({"metadata": {"namespace": "shop"}, "status": status})));
    for (copy, is_ready) in [(None, false), (live(json!({})), false), (live(json!({"phase": "Up"})), true)] {
        let rendered = revision.render(&cluster("eu"), None, &mut Fake::holding(copy));
        let unready = if is_ready { vec![] } else { vec!["Db/a: ${self.status.phase == 'Up'} does not hold"] };
        assert_eq!(rendered.unready, unready);
        let flags: Vec<_> = rendered.bodies.iter().map(|body| (body.read, body.has_health_rule)).collect();
        assert!(rendered.is_complete() && flags == [(true, true), (false, false)]);
    }
}

#[test]
fn a_share_wins_over_overrides_and_create_only() {
    for (mut spec, warnings) in [
        (json!({}), 0),
        (json!({"overrides": [{"merge": {"spec": {"replicas": 9}}}]}), 1),
        (json!({"overrides": [{"patch": [{"op": "remove", "path": "/spec"}]}]}), 1),
        (json!({"createOnly": [{"paths": ["/spec/replicas"]}]}), 1),
    ] {
        patch::merge(&mut spec, &json!({"resources": [web(json!(5))], "replicas": {"target": {"kind": "Deployment"}}}));
        let revision = plain("shop", 1, spec, &[]).unwrap();
        assert_eq!(revision.total_replicas(), Ok(Some(5)));
        let rendered = revision.render(&cluster("eu"), Some(2), &mut Fake::default());
        assert_eq!((rendered.bodies[0].replicas, rendered.bodies[0].split), (Some(2), true));
        assert_eq!((&content(&rendered, 0)["spec"]["replicas"], rendered.warnings.len()), (&json!(2), warnings));
    }
}

#[test]
fn a_total_needs_one_workload_with_a_plain_number() {
    for (resources, end) in [
        (json!([bare("Pod", "a")]), "matches no object"),
        (json!([web(json!(1)), bare("Deployment", "b")]), "and Deployment/shop/b"),
        (json!([web(Value::Null)]), "the same for every cluster"),
        (json!([web(json!(-1))]), "the same for every cluster"),
        (json!([web(json!(4_294_967_299u64))]), "the same for every cluster"),
        (json!([web(json!("${size(cluster.name)}"))]), "the same for every cluster"),
    ] {
        let spec = json!({"expand": true, "resources": resources, "replicas": {"target": {"kind": "Deployment"}}});
        let message = plain("shop", 1, spec, &[]).unwrap().total_replicas().unwrap_err().message;
        assert!(message.starts_with("spec.replicas.target: ") && message.ends_with(end), "{message}");
    }
}

#[test]
fn a_namespace_selector_fans_out_to_the_namespaces_that_live() {
    let spec = json!({"placement": {"namespaceSelector": {"matchLabels": {"tenant": "true"}}}, "resources": [bare("ClusterRole", "r")]});
    let revision = plain("", 1, spec, &[on_host(bare("Secret", "pull"), "1")]).unwrap();
    let render = |mut member| revision.render(&cluster("eu"), None, &mut member);
    let mut leaving = tenant("leaving");
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();

    let rendered = render(Fake::holding([tenant("a"), leaving, bare("Namespace", "other"), tenant("shop")]));
    assert_eq!(keys(&rendered), ["ClusterRole/r", "Secret/a/pull", "Secret/shop/pull"]);
    assert_eq!(content(&rendered, 1).namespace(), "a");
    assert!(rendered.is_complete() && !rendered.bodies[1].is_template && rendered.bodies[2].is_template);

    let (none, unknown) = (render(Fake::holding([])), render(Fake::default()));
    assert!(none.is_complete() && !unknown.is_complete());
    assert_eq!([keys(&none), keys(&unknown)], [["ClusterRole/r"], ["ClusterRole/r"]]);
}

#[test]
fn a_source_past_the_limits_is_refused_whole() {
    let spec = json!({"placement": {"namespaceSelector": {}}, "resources": [bare("Pod", "a"), bare("Pod", "b")]});
    let mut member = Fake::holding((0..10_001).map(|n| bare("Namespace", &n.to_string())));
    let rendered = plain("", 1, spec, &[]).unwrap().render(&cluster("eu"), None, &mut member);
    assert_starts(problem(&rendered), " TooLarge: the source has more than 20000 objects");
    assert!(rendered.bodies.is_empty());

    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    for data in [deep, "x".repeat(3 << 20).into()] {
        let refusal = plain("shop", 1, json!({"resources": [object("Pod", "a", json!({"data": data}))]}), &[]);
        assert_eq!(refusal.unwrap_err().reason, Reason::TooLarge);
    }
}

#[test]
fn the_id_follows_content_but_neither_placement_nor_secret_data() {
    let marks = |generation, spec: Value, template: Option<Value>| {
        let revision = plain("shop", generation, spec, template.as_slice()).unwrap();
        (revision.id().to_owned(), revision.fingerprint())
    };
    let inline = |kind, value, generation| marks(generation, json!({"resources": [with_data(kind, value)]}), None);
    let template = |kind, value, version| marks(1, json!({}), Some(on_host(with_data(kind, value), version)));
    let set = |spec| marks(1, spec, None);
    let merged = |value, generation| {
        marks(
            generation,
            json!({"resources": [], "overrides": [{"merge": {"data": {"key": value}}}]}),
            Some(on_host(bare("Secret", "a"), "1")),
        )
    };
    // Whether the id changes, and whether the fingerprint does.
    for (row, (before, after, changes)) in [
        (inline("ConfigMap", "a", 1), inline("ConfigMap", "a", 2), (false, false)),
        (inline("ConfigMap", "a", 1), inline("ConfigMap", "b", 1), (true, true)),
        (inline("Secret", "a", 1), inline("Secret", "b", 1), (false, true)),
        (inline("Secret", "a", 1), inline("Secret", "b", 2), (true, true)),
        (merged("a", 1), merged("b", 1), (false, true)),
        (merged("a", 1), merged("b", 2), (true, true)),
        (template("ConfigMap", "a", "1"), template("ConfigMap", "a", "2"), (false, false)),
        (template("ConfigMap", "a", "1"), template("ConfigMap", "b", "2"), (true, true)),
        (template("Secret", "a", "1"), template("Secret", "b", "1"), (false, true)),
        (template("Secret", "a", "1"), template("Secret", "b", "2"), (true, true)),
        (
            set(json!({})),
            set(json!({"suspend": true, "placement": {"clusters": []}, "rollout": {"stages": []}})),
            (false, false),
        ),
        (set(json!({})), set(json!({"replicas": {"target": {}}})), (false, true)),
        (set(json!({})), set(json!({"overrides": [{}]})), (true, true)),
        (set(json!({})), set(json!({"createOnly": [{"paths": []}]})), (true, true)),
        (set(json!({})), set(json!({"health": [{"readyWhen": []}]})), (true, true)),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!((before.0 != after.0, before.1 != after.1), changes, "row {row}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_is_written_a_body_is_confined_and_safe(
        rest in any_json(), merge in any_json(), value in any_json(),
        op in "add|remove|replace|move|copy", path in "(/(metadata|name|namespace|spec|0)){0,2}",
    ) {
        let overrides = json!([{"merge": {"metadata": merge}}, {"patch": [{"op": op, "path": path, "from": "/spec", "value": value}]}]);
        for overrides in [json!([]), json!([overrides[0]]), json!([overrides[1]])] {
            let spec = json!({"resources": [object("Secret", "a", rest.clone())], "overrides": overrides});
            let Ok(revision) = plain("shop", 1, spec, &[]) else { continue };
            let rendered = revision.render(&cluster("eu"), None, &mut Fake::default());
            prop_assert_eq!(rendered.bodies.len() + rendered.problems.len(), 1);
            for body in &rendered.bodies {
                let sent = unpack(&body.json);
                prop_assert_eq!((body.key.namespace(), sent.namespace(), sent.name()), ("shop", "shop", body.key.name()));
                prop_assert!(sent["stringData"].is_null() && sent["metadata"]["ownerReferences"].is_null() && sent.uid().is_empty());
                prop_assert_eq!(body.hash, Hash::of_json(&sent));
            }
        }
    }
}

#[test]
fn an_object_of_unknown_scope_stays_wanted_whatever_namespaces_match() {
    let resources = json!([bare("Unserved", "a"), bare("ConfigMap", "b")]);
    let revision = plain("", 1, json!({"resources": resources, "placement": {"namespaceSelector": {}}}), &[]).unwrap();
    let wanted = |mut member: Fake| keys(&revision.render(&cluster("eu"), None, &mut member));
    assert_eq!(wanted(Fake::holding([tenant("x")])), ["Unserved/x/a", "ConfigMap/x/b"]);
    assert_eq!(wanted(Fake::holding([])), ["Unserved/a"]);
}

#[test]
fn only_a_cluster_scoped_source_may_write_an_instance_on_the_host() {
    let spec = json!({"resources": [object("Instance.example.com", "a", inside("shop"))]});
    let confined = render("shop", spec.clone());
    assert_starts(problem(&confined), "Instance/a NotAllowed: Instance.example.com is a definition's kind");
    assert_eq!(confined.bodies, []);
    assert_eq!(keys(&render("", spec)), ["Instance.example.com/shop/a"]);
}

#[test]
fn an_expression_that_is_never_closed_stays_text_and_gets_a_warning() {
    let text = r#"${cluster.name.replace('"', '')}"#;
    let rendered = render("shop", json!({"expand": true, "resources": [with_data("ConfigMap", text)]}));
    assert_eq!(content(&rendered, 0)["data"]["key"], text);
    assert!(rendered.warnings[0].starts_with("spec.resources[0].data.key: a `${` is never closed"), "{rendered:?}");
    assert_eq!(render("shop", json!({"resources": [with_data("ConfigMap", text)]})).warnings, [""; 0]);
}
