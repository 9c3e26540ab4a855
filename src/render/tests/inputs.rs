//! What counts as a change of a member's inputs, and what as part of an edit.

use super::{
    instances::{app, blueprint, instance},
    *,
};
use crate::{definition::compile_all, model::Inputs};

fn inputs(revision: &Revision, objects: &[Value]) -> Inputs {
    let rendered = revision.render(&cluster("eu"), None, &mut Fake::holding(objects.to_vec()));
    assert!(rendered.is_complete(), "{rendered:?}");
    rendered.inputs
}

fn with(mut value: Value, change: Value) -> Value {
    patch::merge(&mut value, &change);
    value
}

fn flags(kind: &str) -> Value {
    let metadata = json!({"namespace": "shop", "resourceVersion": "1", "labels": {"tier": "a"}});
    object(kind, "flags", json!({"metadata": metadata, "data": {"on": "yes", "other": "1"}}))
}

fn named(name: &str) -> Value {
    json!({"id": "made", "template": bare("Pod", name)})
}

fn when(condition: &str) -> Value {
    with(named("a"), json!({"includeWhen": [condition]}))
}

fn for_each(list: &str, name: &str) -> Value {
    with(named(name), json!({"forEach": [{"it": list}]}))
}

/// `flags` is the ConfigMap of that name, and `all` are those of the namespace.
fn reading_flags(resources: &[Value]) -> Value {
    let all = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"selector": {}}});
    let external =
        [json!({"id": "flags", "externalRef": bare("ConfigMap", "flags")}), json!({"id": "all", "externalRef": all})];
    [&external, resources].concat().into()
}

/// `data.on` of the flags changes the inputs, and nothing else of them does.
#[track_caller]
fn assert_only_on_decides(revision: &Revision, others: &[Value]) {
    let after = |change| inputs(revision, &[&[with(flags("ConfigMap"), change)], others].concat());
    let before = after(json!({}));
    assert!(after(json!({"data": {"on": "no"}})).changed_since(&before));
    let noise = json!({"metadata": {"resourceVersion": "2", "labels": {"tier": "b"}}, "data": {"other": "2"}});
    assert_eq!(after(noise), before);
}

#[test]
fn the_common_sources_have_none() {
    let resources = json!([object("Widget.example.com", "a", inside("shop")), bare("ClusterRole.example.com", "r")]);
    assert!(render("", json!({"resources": resources})).inputs.is_empty());
    assert!(render("shop", json!({"resources": [bare("ConfigMap", "a"), bare("Unserved", "b")]})).inputs.is_empty());

    let content = object("Pod", "${flags.metadata.name}", json!({"spec": {"on": "${flags.data.on}"}}));
    let revision = app(reading_flags(&[json!({"id": "pod", "template": content})]), json!({}));
    assert!(inputs(&revision, &[flags("ConfigMap")]).is_empty());
}

#[test]
fn selected_namespaces_count_by_name_and_another_selector_is_an_edit() {
    let source = |selector: Value| {
        let spec = json!({"resources": [bare("ConfigMap", "a")], "placement": {"namespaceSelector": selector}});
        plain("", 1, spec, &[]).unwrap()
    };
    let (all, both) = (source(json!({})), [tenant("x"), tenant("y")]);
    let before = inputs(&all, &both);
    assert!(inputs(&all, &[tenant("x")]).changed_since(&before) && inputs(&all, &[]).changed_since(&before));
    let touched = with(tenant("y"), json!({"metadata": {"resourceVersion": "9", "labels": {"a": "b"}}}));
    assert_eq!(inputs(&all, &[tenant("x"), touched]), before);
    assert!(!inputs(&source(json!({"matchLabels": {"a": "b"}})), &both).changed_since(&before));
}

#[test]
fn a_scope_counts_where_it_decides_a_key() {
    struct Scoped(Option<bool>);
    impl Member for Scoped {
        fn namespaced(&mut self, _: &GroupKind) -> Option<bool> {
            self.0
        }
        fn copy(&mut self, _: &Body) -> Option<Value> {
            None
        }
        fn lookup(&mut self, _: &Query) -> Result<Option<Vec<Value>>, Failure> {
            Ok(Some(vec![tenant("x")]))
        }
    }
    let spec = json!({"resources": [bare("Widget.example.com", "a")], "placement": {"namespaceSelector": {}}});
    let revision = plain("", 1, spec, &[]).unwrap();
    let [a, b, c] =
        [None, Some(true), Some(false)].map(|it| revision.render(&cluster("eu"), None, &mut Scoped(it)).inputs);
    assert!(a.changed_since(&b) && b.changed_since(&c) && c.changed_since(&a));
}

#[test]
fn only_the_fields_that_deciding_expressions_read_count() {
    for resource in [
        when("${flags.data.on == 'yes'}"),
        when("${flags.?data.orValue({}).?on.orValue('') == 'yes'}"),
        when("${cel.bind(data, flags.data, data.on == 'yes' && has(data.other) && size(data) > 1)}"),
        when("${all.exists(c, 'other' in c.data && c.data.on == 'yes')}"),
        when("${all.all(index, c, c.data.on == 'yes')}"),
        named("a-${flags.data.on}"),
        named("${all.sortBy(c, c.metadata.name)[0].data.on}"),
        for_each("${flags.data.on.split(',')}", "${it}"),
        for_each("${all}", "${it.data.on}"),
        for_each("${all.filter(c, c.data.on == 'yes')}", "${it.metadata.name}"),
        for_each("${schema.spec.size > 0 ? all + [] : []}", "${it.data.on}"),
        for_each("${all.map(c, {'name': c.data.on, 'more': c.data.other})}", "${it.name}"),
    ] {
        println!("{resource}");
        assert_only_on_decides(&app(reading_flags(&[resource]), json!({})), &[]);
    }
}

#[test]
fn a_whole_object_counts_without_its_version_unless_that_is_named() {
    let changes = |condition: &str, change: Value| {
        let revision = app(reading_flags(&[when(condition)]), json!({}));
        inputs(&revision, &[with(flags("ConfigMap"), change)]) != inputs(&revision, &[flags("ConfigMap")])
    };
    let version = json!({"metadata": {"resourceVersion": "2"}});
    assert!(changes("${all != []}", json!({"data": {"other": "2"}})));
    assert!(!changes("${all != []}", version.clone()));
    assert!(changes("${all[0].metadata.resourceVersion == '1'}", version));
}

#[test]
fn a_read_is_followed_through_references_copies_and_nesting() {
    let services =
        ["yes", "no"].map(|name| object("Service", name, with(inside("shop"), json!({"spec": {"type": "A"}}))));
    let decider = when("${next.spec.type == 'A'}");
    let reference = json!({"id": "next", "externalRef": bare("Service", "${flags.data.on}")});
    assert_only_on_decides(&app(reading_flags(&[reference, decider.clone()]), json!({})), &services);
    let copy = json!({"id": "next", "template": object("Service", "yes", json!({"spec": {"x": "${flags.data.on}"}}))});
    assert_only_on_decides(&app(reading_flags(&[copy, decider]), json!({})), &services);

    let nested = |schema: Value, inner: Value, spec: Value, rest: &[Value]| {
        let inner = json!({"schema": with(json!({"apiVersion": "v1", "kind": "Inner"}), schema), "resources": inner});
        let entry = json!({"id": "inner", "template": object("Inner.apps.fedsync.io", "i", json!({"spec": spec}))});
        let outer = json!({"schema": {"apiVersion": "v1", "kind": "App"}, "resources": reading_flags(&[&[entry], rest].concat())});
        let definition = compile_all(&[("app", &outer), ("inner", &inner)], &[]).remove("app").unwrap().unwrap();
        instance(&Arc::new(Blueprint::new(definition, &settings(json!({}))).unwrap()), inside("shop"))
    };
    let inwards = nested(
        json!({"spec": {"flag": "string", "more": "string"}}),
        json!([when("${schema.spec.flag == 'yes'}")]),
        json!({"flag": "${flags.data.on}", "more": "${flags.data.other}"}),
        &[],
    );
    assert_only_on_decides(&inwards, &[]);
    let outwards = nested(
        json!({"status": {"flag": "${flags.data.on}", "more": "${flags.data.other}"}}),
        reading_flags(&[]),
        json!({}),
        &[when("${inner.status.flag == 'yes'}")],
    );
    assert_only_on_decides(&outwards, &[]);
}

#[test]
fn what_an_edit_names_or_rewrites_is_part_of_the_edit() {
    let service =
        |name: &str, ready: i64| object("Service", name, with(inside("shop"), json!({"status": {"ready": ready}})));
    let reference = json!({"id": "read", "externalRef": bare("Service", "s${string(schema.spec.size)}")});
    let copy =
        json!({"id": "read", "template": object("Service", "s1", json!({"spec": {"size": "${schema.spec.size}"}}))});
    for read in [reference, copy] {
        let blueprint = blueprint("Namespaced", json!([read, when("${read.status.ready > 0}")]), json!({}));
        let at = |size: i64, ready: i64| {
            let revision = instance(&blueprint, with(inside("shop"), json!({"spec": {"size": size}})));
            inputs(&revision, &[service("s1", ready), service("s2", ready)])
        };
        assert!(at(1, 0).changed_since(&at(1, 1)));
        assert!(!at(2, 0).changed_since(&at(1, 1)));
    }
}

#[test]
fn an_edit_does_not_hide_a_change_in_what_the_same_expression_reads() {
    let blueprint =
        blueprint("Namespaced", reading_flags(&[when("${schema.spec.size > 0 && flags.data.on == 'yes'}")]), json!({}));
    let at = |size: i64, on: &str| {
        let revision = instance(&blueprint, with(inside("shop"), json!({"spec": {"size": size}})));
        inputs(&revision, &[with(flags("ConfigMap"), json!({"data": {"on": on}}))])
    };
    assert!(at(2, "no").changed_since(&at(1, "yes")));
    assert!(!at(0, "yes").changed_since(&at(1, "yes")));
}

#[test]
fn a_secret_counts_by_name_and_never_by_data() {
    let selected = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"selector": {}}});
    let derived = object("ConfigMap", "flags", json!({"data": {"on": "${secrets[0].data.on}"}}));
    let resources = json!([
        {"id": "secrets", "externalRef": selected},
        {"id": "derived", "template": derived},
        when("${secrets != [] && derived != {}}"),
    ]);
    let revision = app(resources, json!({}));
    let holding = |data: &str, more: &[Value]| {
        let annotations = json!({"fedsync.io/stamp": data});
        let change = json!({"metadata": {"resourceVersion": data, "annotations": annotations}, "data": {"on": data}});
        inputs(&revision, &[&["Secret", "ConfigMap"].map(|kind| with(flags(kind), change.clone())), more].concat())
    };
    assert_eq!(holding("eA==", &[]), holding("eQ==", &[]));
    assert!(holding("eA==", &[object("Secret", "more", inside("shop"))]).changed_since(&holding("eA==", &[])));
}

#[test]
fn the_stored_form_never_changes() {
    let resources =
        reading_flags(&[when("${flags.data.on == 'yes'}"), json!({"id": "w", "template": bare("W.a.b", "w")})]);
    let revision = app(resources, json!({"unconfined": true, "placement": {"namespaceSelector": {}}}));
    assert_eq!(
        inputs(&revision, &[tenant("shop"), flags("ConfigMap")]).to_string(),
        "C7yfdpcL_zKzE_D-r1oL_O6FAoqaNYqz"
    );
}
