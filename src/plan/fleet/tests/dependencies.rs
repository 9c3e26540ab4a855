use std::collections::HashMap;

use super::*;
use crate::api::Dependency;

/// Sources, and where each stands in the one member `a`.
#[derive(Default)]
struct Host {
    graph: Dependencies,
    presence: HashMap<SourceKey, Presence>,
}

impl Sources for Host {
    fn exists(&self, source: &SourceKey) -> bool {
        self.presence.contains_key(source)
    }

    fn presence(&self, source: &SourceKey, member: &str) -> Presence {
        if member == "a" { self.presence[source] } else { Presence::NotPlaced }
    }

    fn occupies(&self, source: &SourceKey, member: &str) -> bool {
        self.presence(source, member) != Presence::NotPlaced
    }
}

impl Host {
    fn add(&mut self, source: &str, presence: Presence, entries: Value) -> Vec<String> {
        self.presence.insert(key(source), presence);
        let entries: Vec<Dependency> = serde_json::from_value(entries).unwrap();
        let mut affected: Vec<_> = self
            .graph
            .set(&key(source), &dependency_keys(&key(source), &entries))
            .iter()
            .map(|key| key.name().into())
            .collect();
        affected.sort();
        affected.dedup();
        affected
    }

    fn gate(&self, source: &str, has_revision: bool) -> String {
        words(&self.graph.gates(&key(source), [("a", has_revision)].into_iter(), self)[0])
    }

    fn removal(&self, source: &str, member: &str) -> String {
        words(&self.graph.removal(&key(source), member, self))
    }
}

/// A bare name is a `FederatedResource` in `shop`.
fn key(text: &str) -> SourceKey {
    text.parse().unwrap_or_else(|()| SourceKey::plain("shop", text))
}

#[test]
fn a_new_revision_waits_for_its_dependency_but_one_that_is_there_stays_open() {
    let absent = "DependencyMissing: dependsOn: FederatedResource/shop/db is not placed on this cluster";
    for (presence, new, there) in [
        (Presence::Ready, "Open", "Open"),
        (Presence::Unknown, "Unsure", "Open"),
        (
            Presence::NotReady,
            "DependencyNotReady: waits for FederatedResource/shop/db to be Ready in this cluster",
            "Open",
        ),
        (Presence::NotPlaced, absent, absent),
    ] {
        let mut host = Host::default();
        host.add("cache", Presence::Ready, json!([]));
        host.add("db", presence, json!([]));
        host.add("web", Presence::Unknown, json!([{"name": "cache"}, {"name": "db"}]));
        assert_eq!([host.gate("web", false), host.gate("web", true)], [new, there]);
    }
}

#[test]
fn an_entry_finds_its_source_by_kind_and_scope_or_names_it_as_missing() {
    for (source, entry, target) in [
        ("web", json!({"name": "x"}), "FederatedResource/shop/x"),
        ("web", json!({"name": "x", "kind": "ClusterFederatedResource"}), "ClusterFederatedResource/x"),
        ("web", json!({"name": "x", "kind": "Db"}), "Db.apps.fedsync.io/shop/x"),
        ("web", json!({"name": "x", "kind": "Db"}), "Db.apps.fedsync.io/x"),
        ("web", json!({"name": "x", "kind": "Db.example.com"}), "Db.example.com/shop/x"),
        ("Db.example.com/shop/web", json!({"name": "x", "kind": "Db"}), "Db.example.com/shop/x"),
        ("ClusterFederatedResource/web", json!({"name": "x"}), "ClusterFederatedResource/x"),
        ("ClusterFederatedResource/web", json!({"name": "x", "kind": "FederatedResource", "namespace": "shop"}), "x"),
    ] {
        let mut host = Host::default();
        host.add("FederatedResource/bank/x", Presence::Ready, json!([]));
        host.add(source, Presence::Unknown, json!([entry]));
        assert!(host.gate(source, true).ends_with("/x does not exist"), "{entry}");
        host.add(target, Presence::Ready, json!([]));
        assert_eq!(host.gate(source, false), "Open", "{entry}");
    }
}

#[test]
fn a_source_is_removed_from_a_member_after_its_dependents() {
    let mut host = Host::default();
    host.add("db", Presence::NotReady, json!([]));
    host.add("web", Presence::Ready, json!([{"name": "db"}]));
    let waits = "DependentsRemain: is removed after FederatedResource/shop/web, which depends on it";
    assert_eq!([host.removal("db", "a"), host.removal("db", "b"), host.removal("web", "a")], [waits, "Open", "Open"]);
    assert_eq!(host.add("web", Presence::Ready, json!([])), ["db"]);
    assert_eq!(host.removal("db", "a"), "Open");
}

#[test]
fn a_cycle_is_named_by_its_members_and_does_not_block_their_deletion() {
    let mut host = Host::default();
    host.add("x", Presence::NotReady, json!([{"name": "y"}]));
    host.add("outside", Presence::NotReady, json!([{"name": "y"}]));
    assert_eq!(host.add("y", Presence::NotReady, json!([{"name": "x"}])), ["outside", "x", "y"]);
    assert_eq!(
        host.gate("x", true).replace("FederatedResource/shop/", ""),
        "DependencyCycle: dependsOn: a cycle: x -> y -> x"
    );
    assert!(host.gate("outside", false).starts_with("DependencyNotReady"));
    assert_eq!(host.removal("x", "a"), "Open");
    assert!(host.removal("y", "a").contains("shop/outside"));

    host.add("own", Presence::NotReady, json!([{"name": "own"}]));
    assert!(host.gate("own", true).starts_with("DependencyCycle"));
    assert_eq!(host.removal("own", "a"), "Open");
}

#[test]
fn a_long_cycle_is_found_without_recursion_and_named_in_one_bounded_line() {
    let mut host = Host::default();
    for index in (0..20_000).rev() {
        host.add(&format!("s{index}"), Presence::NotReady, json!([{"name": format!("s{}", (index + 1) % 20_000)}]));
    }
    let message = host.gate("s7", false);
    assert!(message.starts_with("DependencyCycle") && message.len() < 1100);
}

#[test]
fn a_namespaced_source_neither_reads_nor_holds_up_nor_names_another_namespace() {
    let mut host = Host::default();
    let vault = "FederatedResource/bank/vault";
    host.add(vault, Presence::Ready, json!([{"name": "lower", "kind": "ClusterFederatedResource"}]));
    host.add("spy", Presence::Ready, json!([{"name": "vault", "namespace": "bank"}]));
    assert_eq!(host.removal(vault, "a"), "Open");

    let on = |namespace, name| json!([{"kind": "FederatedResource", "namespace": namespace, "name": name}]);
    host.add("web", Presence::NotReady, json!([{"name": "upper", "kind": "ClusterFederatedResource"}]));
    host.add("ClusterFederatedResource/upper", Presence::NotReady, on("bank", "vault"));
    host.add("ClusterFederatedResource/lower", Presence::NotReady, on("shop", "web"));
    let message = host.gate("web", false);
    assert!(message.contains("a source in another namespace") && !message.contains("bank"), "{message}");
}
