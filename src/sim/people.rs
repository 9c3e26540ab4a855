//! Does to the servers what people and their tools do, and tells the timeline and the ledger.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    actions::{Edit, Foreign, Tampering},
    links::RECOVERY,
    oracle::{Approval, listed_copies},
    server::{Backup, Key},
    specs::{CONFIG_MAP, Flag, HOST, Id, MEMBERS, NAMESPACES, Name, SELECTED, Spec, content_field, nested_definition},
    timeline::Version,
    world::{World, new_member},
};

/// The host's objects, and what they mean.
#[derive(Clone)]
pub struct HostBackup {
    objects: Backup,
    specs: [Option<Version>; Id::ALL.len()],
    inputs: (bool, Option<u32>, usize),
}

pub fn edit(world: &mut World, id: Id, edits: &[Edit]) {
    let current = world.timeline.of(id).now();
    let mut spec = current.as_ref().map(|version| Spec::clone(&version.spec)).unwrap_or_default();
    edits.iter().for_each(|edit| edit.apply(id, &mut spec, world.timeline.config.now()));
    if world.stores[HOST].kind(&id.key().kind).is_none() {
        return;
    }
    if spec.has(Flag::Nests) && world.stores[HOST].get(&nested_key()).is_none() {
        world.stores[HOST].edit(&nested_key(), |definition| definition["spec"] = nested_definition(false));
    }
    world.stores[HOST].edit(&id.key(), |object| object["spec"] = spec.json(id));
    observe_spec(world, id, Arc::new(spec));
}

pub fn delete(world: &mut World, id: Id, force: bool) {
    let Some(Version { spec, .. }) = world.timeline.of(id).now().clone() else { return };
    if world.stores[HOST].delete(&id.key()).is_some() && force {
        world.stores[HOST].edit(&id.key(), |source| source["metadata"]["finalizers"] = json!([]));
    }
    observe_spec(world, id, spec);
}

fn observe_spec(world: &mut World, id: Id, spec: Arc<Spec>) {
    let (now, stored) = (world.now(), world.stores[HOST].get(&id.key()));
    let version = stored.map(|it| Version {
        uid: it.uid().into(),
        generation: it.generation(),
        deleting: it.is_deleting(),
        spec,
    });
    world.timeline.specs[id as usize].set(now, version);
}

/// Without `forge`, the annotations go.
pub fn change_record(world: &mut World, id: Id, forge: bool) {
    if world.stores[HOST].get(&id.key()).is_none() {
        return;
    }
    let names: Vec<_> = (0..MEMBERS).map(|member| world.timeline.config.now().name(member)).collect();
    world.stores[HOST].edit(&id.key(), |source| match forge {
        true => source["metadata"]["annotations"]["fedsync.io/members"] = names.join(",").into(),
        false => source["metadata"]["annotations"] = json!({}),
    });
    let now = world.now();
    world.ledger.record_changed.insert(id, now);
    for ledger in world.ledger.members.iter_mut().filter(|_| !forge) {
        // The status stands in for the record, but only as far as it had been stored.
        let stored = ledger.checkpoints.get(&id).copied().unwrap_or(0);
        let newer = ledger.copies.values_mut().filter(|copy| copy.owner == id && copy.since >= stored);
        newer.for_each(|copy| copy.untracked = true);
    }
}

fn nested_key() -> Key {
    Key::new("FederatedDefinition", "", "part")
}

/// The change of kind is refused only once the first kind is served.
pub fn mistype_nested(world: &mut World, mistyped: bool) {
    let (now, host) = (world.now(), &mut world.stores[HOST]);
    if host.get(&nested_key()).is_some_and(|definition| definition.json["status"]["crd"].is_string()) {
        host.edit(&nested_key(), |definition| definition["spec"] = nested_definition(mistyped));
        world.timeline.nested_is_mistyped.set(now, mistyped);
    }
}

pub fn set_named_template(world: &mut World, value: Option<u32>) {
    let (now, key) = (world.now(), Key::new(CONFIG_MAP, "shop", "named"));
    match value {
        Some(value) => world.stores[HOST].edit(&key, |it| it["data"] = json!({"value": value.to_string()})),
        None => drop(world.stores[HOST].delete(&key)),
    }
    world.timeline.named.set(now, value);
}

pub fn set_selected_templates(world: &mut World, count: usize) {
    let now = world.now();
    for count in steps(*world.timeline.selected.now(), count) {
        let grows = count > *world.timeline.selected.now();
        let key = Key::new(CONFIG_MAP, "shop", SELECTED[count - usize::from(grows)]);
        world.stores[HOST].edit(&key, |template| {
            template["data"] = json!({"value": "0"});
            template["metadata"]["labels"] = json!({"template": if grows { "yes" } else { "no" }});
        });
        world.timeline.selected.set(now, count);
    }
}

pub fn label_namespaces(world: &mut World, member: usize, count: usize) {
    let now = world.now();
    for count in steps(*world.timeline.labelled[member].now(), count) {
        let grows = count > *world.timeline.labelled[member].now();
        let key = Key::new("Namespace", "", NAMESPACES[count - usize::from(grows)]);
        let labels = json!({"team": if grows { "yes" } else { "no" }});
        world.stores[member].edit(&key, |namespace| namespace["metadata"]["labels"] = labels);
        world.timeline.labelled[member].set(now, count);
    }
}

/// The numbers on the way, each of which a watch may show.
fn steps(from: usize, to: usize) -> impl Iterator<Item = usize> {
    (from + 1..=to).chain((to..from).rev())
}

/// Approves whatever the statuses offer, as `fedsync approve-deletes` and `fedsync prune` do.
pub fn approve(world: &mut World, approval: Approval) {
    let (field, annotation) = match approval {
        Approval::Strays => ("strays", "fedsync.io/prune"),
        _ => ("heldDeletes", "fedsync.io/approve-deletes"),
    };
    let holders: Vec<_> = match approval {
        Approval::Source => Id::SOURCES.map(|id| (None, id.key())).into(),
        _ => (0..MEMBERS).map(|member| (Some(member), member_key(world, member))).collect(),
    };
    for (member, key) in holders {
        let Some(holder) = world.stores[HOST].get(&key).cloned() else { continue };
        let Some(set) = holder.json["status"].get(field) else { continue };
        for (at, id, copy) in listed_copies(set) {
            let ledger = &mut world.ledger.members[member.or(at).expect("a source's hold names the member")];
            ledger.approved.insert((approval, id, copy.clone()));
            ledger.ever_approved.insert((approval, id, copy));
        }
        world.tell(format!("  approved on {key}: {} copies", set["count"]));
        world.stores[HOST].edit(&key, |holder| holder["metadata"]["annotations"][annotation] = set["id"].clone());
    }
}

pub fn member_key(world: &World, member: usize) -> Key {
    Key::new("MemberCluster", "", world.timeline.config.now().name(member))
}

pub fn lose_member_cluster(world: &mut World, member: usize) {
    let key = member_key(world, member);
    world.stores[HOST].delete(&key);
    let may_be_unread = world.links[HOST].horizon(world.now()) <= world.ledger.process_started;
    world.ledger.members[member].is_forgotten |= may_be_unread && world.timeline.config.now().is_listed;
    world.ledger.members[member].lost_kinds = true;
}

pub fn back_up(world: &World) -> HostBackup {
    let timeline = &world.timeline;
    HostBackup {
        objects: world.stores[HOST].backup(),
        specs: Id::ALL.map(|id| timeline.of(id).now().clone()),
        inputs: (*timeline.nested_is_mistyped.now(), *timeline.named.now(), *timeline.selected.now()),
    }
}

pub fn restore(world: &mut World, backup: HostBackup, new_uids: bool) {
    let HostBackup { mut objects, specs, inputs: (mistyped, named, selected) } = backup;
    let now = world.now();
    let recreated = Id::SOURCES.map(|id| new_uids.then(|| objects.remove(&id.key())).flatten());
    world.stores[HOST].restore(objects);
    for (id, old) in Id::SOURCES.into_iter().zip(recreated) {
        let Some(old) = old.filter(|old| !old.is_deleting()) else { continue };
        let kept = ["annotations", "finalizers"].map(|field| Some((field, old.json["metadata"].get(field)?.clone())));
        let metadata: Value = kept.into_iter().flatten().collect();
        world.stores[HOST].put(&id.key(), json!({"metadata": metadata, "spec": old.json["spec"]}));
    }
    for (id, version) in Id::ALL.into_iter().zip(specs) {
        observe_spec(world, id, version.map(|version| version.spec).unwrap_or_default());
        world.ledger.record_changed.insert(id, now);
    }
    world.timeline.nested_is_mistyped.set(now, mistyped);
    world.timeline.named.set(now, named);
    world.timeline.selected.set(now, selected);
    world.links[HOST].disturb(now, RECOVERY);
    for ledger in &mut world.ledger.members {
        ledger.lose_track();
        ledger.approved = ledger.ever_approved.clone();
    }
}

pub fn rebuild(world: &mut World, member: usize) {
    let (now, ledger) = (world.now(), &mut world.ledger.members[member]);
    ledger.rebuilds += 1;
    ledger.copies.clear();
    ledger.checkpoints.clear();
    ledger.has_quota.set(now, false);
    world.stores[member].sever_watches();
    world.stores[member] = new_member(member, ledger.rebuilds);
    world.timeline.labelled[member].set(now, 0);
    world.links[member].disturb(now, RECOVERY);
}

pub fn set_quota(world: &mut World, member: usize, limit: Option<usize>) {
    let now = world.now();
    match limit {
        Some(limit) => world.stores[member].set_quota("shop", limit),
        None => drop(world.stores[member].delete(&Key::new("ResourceQuota", "shop", "quota"))),
    }
    world.ledger.members[member].has_quota.set(now, limit.is_some());
}

pub fn plant(world: &mut World, member: usize, name: Name, foreign: Foreign) {
    let (store, ledger) = (&mut world.stores[member], &mut world.ledger.members[member]);
    let key = Key::new(CONFIG_MAP, "shop", name);
    if store.get(&key).is_some() {
        return;
    }
    let model = ledger.copies.keys().next().and_then(|copy| store.get(copy)).map(|copy| &copy.json["metadata"]);
    let metadata = match (foreign, model) {
        (Foreign::OtherFederation, _) => json!({"labels": {"fedsync.io/federation": "other"}}),
        (Foreign::CopiedMarks, Some(model)) => {
            let marks = ["fedsync.io/owner", "fedsync.io/stamp"].map(|mark| (mark, model["annotations"][mark].clone()));
            json!({"labels": model["labels"], "annotations": Value::from_iter(marks)})
        }
        _ => json!({}),
    };
    store.edit(&key, |object| *object = json!({"metadata": metadata, "data": {"value": "foreign"}}));
    if foreign == Foreign::CopiedMarks {
        ledger.impostors.extend(store.get(&key).map(|object| object.uid().into()));
    }
}

pub fn tamper(world: &mut World, member: usize, index: usize, tampering: Tampering) {
    let copies = &world.ledger.members[member].copies;
    let Some(key) = copies.keys().nth(index % copies.len().max(1)).cloned() else { return };
    world.tell(format!("  that is {key}"));
    let store = &mut world.stores[member];
    let toggle = |map: &mut Value, field: &str, value: Value| {
        let map = map.as_object_mut().expect("a copy has annotations");
        if map.remove(field).is_none() {
            map.insert(field.into(), value);
        }
    };
    match tampering {
        Tampering::Delete => drop(store.delete(&key)),
        Tampering::Drift => store.edit(&key, |copy| copy[content_field(&key.kind)]["value"] = "drifted".into()),
        Tampering::Suspend => {
            store.edit(&key, |copy| toggle(&mut copy["metadata"]["annotations"], "fedsync.io/suspend", "true".into()));
        }
        Tampering::Finalizer => store.edit(&key, |copy| toggle(&mut copy["metadata"], "finalizers", json!(["slow"]))),
        Tampering::Policy(policy) => {
            store.edit(&key, |copy| copy["metadata"]["annotations"]["fedsync.io/deletion-policy"] = policy.into());
        }
    }
}

/// Takes away every suspension and finalizer that `tamper` has left.
pub fn release_copies(world: &mut World, member: usize) {
    let store = &mut world.stores[member];
    let marked =
        store.objects().filter(|(_, it)| !it.finalizers().is_empty() || it.annotation("fedsync.io/suspend").is_some());
    for key in marked.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
        let patch = json!({"metadata": {"finalizers": null, "annotations": {"fedsync.io/suspend": null}}});
        store.edit(&key, |object| json_patch::merge(object, &patch));
    }
}
