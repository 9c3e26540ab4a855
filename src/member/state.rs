//! What a worker remembers of a source: its order, its last render, and a task for each object
//! that it wants or still owns.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use litemap::LiteMap;
use serde_json::Value;

use super::scheduler::{Phase, Progress, Scheduled, Trouble};
use crate::{
    model::{GroupKind, Hash, Inputs, ObjectKey, Query, SourceKey},
    protocol::{ApplyOptions, Assignment},
    render::{Body, Revision, Tier},
    rules::{Clearance, Hold, HookRecord, LastPrune, LiveCopy, Marks, Owner, Policy, Replacements, Run, Wave},
    runtime::Charge,
};

pub struct SourceState {
    pub key: SourceKey,
    pub role: Role,
    /// These are those of its order. Without one, `seq` is 0.
    pub seq: u64,
    pub options: Arc<ApplyOptions>,
    pub inputs: Inputs,
    pub kinds: Option<Arc<[GroupKind]>>,
    pub bulk: bool,
    pub approval: Option<Box<Approval>>,
    pub last_prune: Option<Arc<LastPrune>>,
    /// This worker finished that prune, so the host's idea of it can only be older.
    pub pruned_here: bool,
    /// `None` stands for [`Replacements::Arrived`].
    pub replacements: Option<Box<Replacements>>,
    pub tasks: LiteMap<ObjectKey, Box<Task>>,
    pub render: Arc<Render>,
    pub needs_render: bool,
    /// Its writes have begun, so it keeps its bodies until they are over.
    pub keeps_bodies: bool,
    /// For the bodies that it keeps.
    pub charge: Option<Box<Charge>>,
    /// `None` stands for the default.
    pub staging: Option<Box<Staging>>,
    /// The source whose content a removal last waited for.
    pub sibling: Option<Box<SourceKey>>,
    /// While it is only repaired: whether some copies are of a later revision. `None` until all are listed.
    pub is_mixed: Option<bool>,
}

/// What only a source with waves, hooks, `restartOnChange` or `on-immutable` needs.
#[derive(Default)]
pub struct Staging {
    /// The last wave that its present content has come to.
    pub reached: Wave,
    pub hooks: HookRecord,
    /// The latest `fedsync.io/config` that its workloads have been judged by.
    pub config: Option<Timestamp>,
    /// The `fedsync.io/earlier-content` of each copy that was deleted to be created again.
    pub earlier_contents: LiteMap<ObjectKey, u32>,
}

pub enum Role {
    /// It owns copies, and the coordinator has not said what to do with them.
    Unassigned,
    Assigned(Assignment),
    /// It was removed, but a create of unknown outcome may still land. If it does, the copy is deleted.
    AwaitingLateCreate,
    /// It does not exist.
    Stray,
}

/// A person's approval of the source's own hold.
pub struct Approval {
    pub id: Hash,
    pub served: bool,
}

/// What the last render said besides the bodies.
#[derive(Default, PartialEq)]
pub struct Render {
    pub complete: bool,
    /// It lacks something that is being read from the member.
    pub loading: bool,
    /// It has waves or hooks.
    pub is_staged: bool,
    /// Kinds whose scope was not known, so their keys may be wrong.
    pub guessed: Vec<GroupKind>,
    pub queries: Vec<Query>,
    pub inputs: Inputs,
    pub problems: Vec<(String, Trouble)>,
    pub waiting: Option<String>,
    pub unready: Option<String>,
    pub warnings: Vec<String>,
    pub outputs: Option<Box<Value>>,
}

pub struct Task {
    /// `None`: the copy is to go. The body's `json` is dropped unless it is shared or a write is near.
    pub want: Option<Arc<Body>>,
    pub tier: Tier,
    /// The last render did not get as far as this object, or only claims it. Nothing is done to it.
    pub dormant: bool,
    /// Something changed since it was decided.
    pub stale: bool,
    /// It was wanted at a prune that this worker finished, so no later one waits for it.
    pub established: bool,
    /// It reads its namespace's HorizontalPodAutoscalers.
    pub reads_autoscalers: bool,
    pub clearance: Clearance,
    /// A person has released it from the source's own hold.
    pub released: bool,
    /// This worker has seen the change that asked for this content.
    pub is_edited: bool,
    pub hook: HookState,
    pub progress: Progress,
}

/// What deciding on hooks has found out about a task.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum HookState {
    #[default]
    Open,
    /// It is no hook, and has been looked for, to tell an install from an adoption.
    LookedFor,
    /// It has completed or is not called for, so it is never written again in this run.
    Spent,
    /// It has failed, and may have been deleted since.
    Failed,
    /// It has failed, and a person has asked for another try.
    Retried,
}

impl SourceState {
    pub fn new(key: SourceKey) -> Self {
        Self {
            key,
            role: Role::Unassigned,
            seq: 0,
            options: Arc::default(),
            inputs: Inputs::default(),
            kinds: None,
            bulk: true,
            approval: None,
            last_prune: None,
            pruned_here: false,
            replacements: None,
            tasks: LiteMap::with_capacity(1),
            render: Render::default().shared(),
            needs_render: false,
            keeps_bodies: false,
            charge: None,
            staging: None,
            sibling: None,
            is_mixed: None,
        }
    }

    pub fn is_applying(&self) -> bool {
        matches!(self.role, Role::Assigned(Assignment::Apply { .. }))
    }

    pub fn is_removing(&self) -> bool {
        matches!(self.role, Role::Assigned(Assignment::Remove { .. }))
    }

    /// Whether its copies are only to be repaired.
    pub fn preserves(&self) -> bool {
        self.options.intent.preserves() && matches!(self.role, Role::Assigned(_))
    }

    /// It is placed here, and what it is to have next is not known.
    pub fn is_unread(&self) -> bool {
        match &self.role {
            Role::Assigned(Assignment::Hold { revision, placed, .. }) => *placed && revision.is_none(),
            Role::Assigned(Assignment::Apply { revision, .. }) => revision.knows_coming() == Some(false),
            _ => false,
        }
    }

    pub fn is_stray(&self) -> bool {
        matches!(self.role, Role::Stray)
    }

    pub fn revision(&self) -> Option<(&Arc<Revision>, Option<u32>)> {
        match &self.role {
            Role::Assigned(Assignment::Apply { revision, share }) => Some((revision, *share)),
            Role::Assigned(Assignment::Hold { revision: Some(revision), .. }) => Some((revision, None)),
            _ => None,
        }
    }

    pub fn owner(&self) -> Owner<'_> {
        Owner { uid: &self.options.uid, generation: self.options.generation, is_v2: self.options.is_v2 }
    }

    pub fn policy(&self, key: &ObjectKey) -> Policy {
        Policy { default: self.options.deletion_policy, spared: self.options.spared.contains(key) }
    }

    /// The policy for a copy that is no longer wanted. A rollback deletes only what the source has itself created.
    pub fn removal_policy(&self, key: &ObjectKey, live: &LiveCopy) -> Policy {
        let policy = self.policy(key);
        Policy { spared: policy.spared || (self.options.intent.rolls_back() && live.marks().taken_over), ..policy }
    }

    /// All that decides its set of copies here, besides its spec. `labels` are those that it was rendered with.
    pub fn all_inputs(&self, (name, value): (Hash, Hash)) -> Inputs {
        let mut inputs = self.inputs.clone();
        inputs.add(name, value);
        inputs.joined(&self.render.inputs)
    }

    /// Whether anything may be done about `task`. A copy goes only if a whole render left it out.
    pub fn acts_on(&self, key: &ObjectKey, task: &Task) -> bool {
        match &self.role {
            Role::Unassigned | Role::Assigned(Assignment::Hold { .. }) => false,
            Role::Assigned(Assignment::Apply { .. }) if task.want.is_some() => !task.dormant,
            Role::Assigned(Assignment::Apply { .. }) => {
                self.render.complete && !self.render.guessed.contains(key.kind())
            }
            Role::Assigned(Assignment::Remove { .. }) | Role::AwaitingLateCreate | Role::Stray => true,
        }
    }

    /// The tasks that [`acts_on`](Self::acts_on) allows.
    pub fn active_tasks(&self) -> impl Iterator<Item = (&ObjectKey, &Task)> {
        self.tasks.iter().map(|(key, task)| (key, &**task)).filter(|(key, task)| self.acts_on(key, task))
    }

    /// The run of hooks that `want` belongs to, once that is decided.
    pub fn run_of(&self, want: &Body) -> Option<&Run> {
        self.staging.as_ref()?.hooks.current(want.traits().release?)
    }

    /// Takes the marks of one of its copies.
    pub fn note_hook(&mut self, key: &ObjectKey, content: Hash, marks: Marks) {
        if let (Some(staging), Some(hook)) = (&mut self.staging, marks.hook) {
            staging.hooks.note(key, content, hook);
        }
    }

    pub fn wave_of(&self, want: &Body) -> Wave {
        Wave::of(want, self.run_of(want))
    }

    /// Whether new content may be written in this wave, and old content pruned.
    pub fn has_reached(&self, wave: &Wave) -> bool {
        !self.render.is_staged || wave <= self.staging.as_ref().map_or(&Wave::Foundation, |it| &it.reached)
    }

    /// Whether the member has had the task's present content, so that creating it now is a repair.
    pub fn has_had(&self, key: &ObjectKey, task: &Task, labels: (Hash, Hash)) -> bool {
        let was_there = |last: &Arc<LastPrune>| {
            let is_unchanged = || {
                last.generation == self.options.content_generation()
                    && !self.all_inputs(labels).changed_since(&last.inputs)
            };
            !last.missing.contains(key) && if self.preserves() { last.generation > 0 } else { is_unchanged() }
        };
        task.progress.has_landed() || (!task.is_edited && self.last_prune.as_ref().is_some_and(was_there))
    }

    pub fn wants(&self, key: &ObjectKey) -> bool {
        self.tasks.get(key).is_some_and(|task| task.want.is_some())
    }

    /// The copies that wait for an approval on the source itself.
    pub fn own_hold(&self) -> impl Iterator<Item = &ObjectKey> {
        let is_held = |task: &Task| matches!(task.progress.phase(), Phase::Held(Hold::Replacement | Hold::Slip));
        self.tasks.iter().filter(move |(_, task)| is_held(task)).map(|(key, _)| key)
    }

    pub fn scheduled<'a>(&'a mut self, key: &ObjectKey, live: Option<&'a LiveCopy>) -> Option<Scheduled<'a>> {
        let task = self.tasks.get_mut(key)?;
        let ticket = (self.key.clone(), key.clone());
        Some(Scheduled { ticket, writes: task.want.is_some(), progress: &mut task.progress, live })
    }
}

impl Render {
    /// Most renders say nothing but whether they are complete, and need no memory of their own.
    pub fn shared(self) -> Arc<Self> {
        static BARE: LazyLock<[Arc<Render>; 2]> =
            LazyLock::new(|| [false, true].map(|complete| Arc::new(Render { complete, ..Render::default() })));
        BARE.iter().find(|bare| ***bare == self).cloned().unwrap_or_else(|| Arc::new(self))
    }
}

impl Task {
    pub fn new(key: &ObjectKey) -> Self {
        Self {
            want: None,
            tier: Tier::of(key.kind()),
            dormant: false,
            stale: true,
            established: false,
            reads_autoscalers: false,
            clearance: Clearance::Unexamined,
            released: false,
            is_edited: false,
            hook: HookState::Open,
            progress: Progress::default(),
        }
    }

    /// What is wanted, if its JSON has not been dropped.
    pub fn body(&self) -> Option<&Body> {
        self.want.as_deref().filter(|want| !want.json.is_empty())
    }

    /// Its removal, should one be called for again, is judged from the start.
    pub fn forget_clearance(&mut self) {
        (self.clearance, self.released) = (Clearance::Unexamined, false);
    }
}
