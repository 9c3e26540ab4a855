//! Turns what was decided for a task into the operation that carries it out.

use serde_json::json;

use super::{
    context::Context,
    desired::Desired,
    inventory::Inventory,
    job::{Apply, Operation},
    state::SourceState,
    verdict::Action,
};
use crate::{
    api::marks,
    model::{Hash, ObjectKey, REPLICAS, Stamp},
    rules::{self, Purpose},
};

/// `None` if the action does not fit the task or the live object.
pub fn operation(
    cx: &Context,
    desired: &Desired,
    source: &SourceState,
    key: &ObjectKey,
    inventory: &Inventory,
    action: &Action,
) -> Option<Operation> {
    let live = inventory.live(key);
    let preconditions = live.map(|live| live.version.clone());
    let stamp = |owner: &SourceState, content: Hash, depth: u16| Stamp {
        identity: Stamp::identity(&cx.federation, key),
        content,
        owner_uid: owner.options.uid.clone(),
        generation: owner.options.content_generation(),
        depth,
        is_v2: owner.options.is_v2,
    };
    Some(match action {
        Action::Inspect => Operation::Get,
        Action::Delete(_) | Action::Rerun => Operation::Delete(preconditions?),
        Action::Orphan(_) => Operation::PatchMarks {
            preconditions: preconditions?,
            labels: json!({marks::FEDERATION: null}),
            annotations: json!({
                marks::OWNER: null,
                marks::STAMP: null,
                marks::TAKEN_OVER: null,
                marks::ORPHANED_FROM: rules::orphan_note(&cx.federation, &source.key),
            }),
        },
        // No content has this hash, so the heir writes its own when it may.
        Action::HandOver(heir, _) => Operation::PatchMarks {
            preconditions: preconditions?,
            labels: json!({marks::FEDERATION: cx.federation}),
            annotations: json!({
                marks::OWNER: heir.to_string(),
                marks::TAKEN_OVER: "true",
                marks::STAMP: stamp(desired.get(heir)?, Hash::default(), 0).to_string(),
            }),
        },
        Action::Create | Action::Update { .. } | Action::Verify { .. } => {
            let want = source.tasks.get(key)?.want.as_ref()?;
            let autoscaled =
                matches!(action, Action::Update { autoscaled: true, .. } | Action::Verify { autoscaled: true });
            let verifies = matches!(action, Action::Verify { .. });
            let purpose = Purpose {
                edits: rules::is_edit(&source.key, live, want),
                adopts: matches!(action, Action::Update { adoption: Some(_), .. }),
                strict: source.options.strict && !verifies,
            };
            let rolls_back = source.options.intent.rolls_back();
            let may_recreate = |live| rules::may_recreate(&source.key, live, want, source.policy(key), rolls_back);
            let marks = super::marks::for_write(cx, desired, inventory, source, want);
            Operation::Apply(Box::new(Apply {
                federation: cx.federation.clone(),
                owner: source.key.clone(),
                stamp: stamp(source, want.hash, want.depth),
                preconditions,
                purpose,
                verifies,
                marks,
                reads_first: purpose.adopts
                    || marks.if_changed.is_some()
                    || (!verifies && live.is_some_and(|live| live.values.has_leftovers)),
                keep: want.keep.iter().cloned().chain(autoscaled.then(|| REPLICAS.to_owned())).collect(),
                create_namespace: source.options.create_namespace,
                recreate: !verifies && !cx.control.cut_off && live.is_some_and(may_recreate),
                sensitive: want.sensitive,
            }))
        }
    })
}
