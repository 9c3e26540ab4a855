//! Gathers the facts about one task, and puts them to the rules.
//!
//! It changes no task and no object. A fact that is not known yet is asked for, and the verdict is to wait.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    Known,
    context::Context,
    desired::Desired,
    inventory::Inventory,
    kinds::RecordedKinds,
    marks,
    reads::Reads,
    repair,
    scheduler::{Flights, Phase},
    signals::Signals,
    state::{HookState, Role, SourceState, Task},
    verdict::{Action, Awaited, Verdict, WaitingFor},
};
use crate::{
    api::Reason,
    model::{Failure, ObjectKey, SourceKey, Stamp},
    protocol::Assignment,
    render::{Body, HookProgress},
    rules::{
        self, Asked, Claim, ClaimFacts, Clearance, Heir, LiveCopy, Need, Removal, RemovalFacts, Replacements,
        Safeguard, Wave,
    },
};

pub struct Judge<'a> {
    pub cx: &'a Context,
    pub desired: &'a Desired,
    pub inventory: &'a Inventory,
    pub flights: &'a Flights,
    pub signals: &'a Signals,
    pub reads: &'a mut Reads,
    pub kinds: &'a mut RecordedKinds,
    pub source: &'a SourceState,
    /// Whether the verdict rests on the namespace's autoscalers. It starts as the task has it.
    pub reads_autoscalers: bool,
}

/// Lets `?` end a decision early.
type Decision<T = Verdict> = Result<T, Verdict>;

const WAIT_FOR_READS: Verdict = Verdict::Wait(WaitingFor::Event(Awaited::Reads));

/// How soon to look again at an object that another source is about to try.
const RIVAL_WAIT: Duration = Duration::from_secs(1);

fn known<T>(answer: Known<T>) -> Decision<T> {
    match answer {
        Known::Yes(value) => Ok(value),
        Known::Pending => Err(WAIT_FOR_READS),
        Known::Failed(failure) => Err(Verdict::BlockedUntilWatch(failure)),
    }
}

impl Judge<'_> {
    pub fn decide(&mut self, key: &ObjectKey, task: &Task) -> Verdict {
        if self.flights.get(key).is_some() {
            return Verdict::Wait(WaitingFor::Object);
        }
        let decision = match &task.want {
            Some(_) if task.hook == HookState::Spent => Ok(Verdict::Done),
            Some(want) => Ok(self.decide_write(want, task).unwrap_or_else(|verdict| verdict)),
            None => self.decide_removal(key, task),
        };
        let suspended = self.cx.control.suspended;
        match decision.unwrap_or_else(|verdict| verdict) {
            verdict if task.want.as_ref().is_some_and(|want| self.awaits_wave(want, task, &verdict)) => {
                Verdict::AwaitingWave
            }
            Verdict::Act(_, action) if suspended && action != Action::Inspect => Verdict::Suspended,
            Verdict::Act(_, action) if self.cx.control.cut_off && self.needs_fresh_orders(key, task, &action) => {
                Verdict::Suspended
            }
            Verdict::Wait(WaitingFor::Replacements) if suspended => Verdict::Suspended,
            Verdict::BlockedUntilWatch(failure) if failure.reason == Reason::KindNotServed => {
                match self.signals.own_crd_served_by(&self.source.key, self.cx.now) {
                    Some(due) => Verdict::Wait(WaitingFor::Time(due)),
                    None => Verdict::BlockedUntilWatch(failure),
                }
            }
            verdict => verdict,
        }
    }

    /// Whether the action could not be undone, or would undo the work of later orders.
    fn needs_fresh_orders(&self, key: &ObjectKey, task: &Task, action: &Action) -> bool {
        let (source, live) = (self.source, self.inventory.live(key));
        let is_risky = match (action, live.zip(task.want.as_ref())) {
            (Action::Update { adoption, drift, .. }, Some((live, want))) => {
                let rolls_back = source.options.intent.rolls_back();
                adoption.is_some()
                    || live.stamp_of(&source.key).is_some_and(|stamp| source.owner().is_behind(stamp))
                    || (!drift && rules::may_recreate(&source.key, live, want, source.policy(key), rolls_back))
            }
            _ => action.removes() || matches!(action, Action::HandOver(..)),
        };
        is_risky && Safeguard::CutOff.is_on()
    }

    /// New content waits for its wave. A repair does not.
    fn awaits_wave(&self, want: &Body, task: &Task, verdict: &Verdict) -> bool {
        let (source, live) = (self.source, self.inventory.live(&want.key));
        if source.has_reached(&source.wave_of(want)) {
            return false;
        }
        let runs = want.traits().runnable_hook().is_some();
        match verdict {
            Verdict::Act(_, Action::Create) => runs || !source.has_had(&want.key, task, self.cx.labels_input),
            Verdict::Act(_, Action::Update { .. }) => {
                rules::is_edit(&source.key, live, want) || marks::needs_restart(source, want, self.inventory)
            }
            Verdict::Act(_, Action::Rerun) => true,
            // An earlier wave may bring the kind.
            Verdict::BlockedUntilWatch(failure) => failure.reason == Reason::KindNotServed,
            _ => false,
        }
    }

    fn decide_write(&mut self, want: &Body, task: &Task) -> Decision {
        let (key, now) = (&want.key, self.cx.now);
        if rules::is_own_template(want, self.cx.control.is_host) {
            return Ok(Verdict::Done);
        }
        let resource = known(self.reads.resolve(now, key.kind(), &want.version))?;
        if self.source.render.guessed.contains(key.kind()) || resource.namespaced == key.namespace().is_empty() {
            // The answer of discovery has queued a render that knows the kind's scope.
            return Ok(WAIT_FOR_READS);
        }
        let coverage = known(self.reads.watch_copies(now, &resource, key.namespace()))?;
        let recorded = self.kinds.require(key.kind(), if coverage.wide { "" } else { key.namespace() });
        let needed = if self.inventory.is_unsure(key) { Ok(Action::Inspect) } else { self.needed_write(want, task) };
        let action = match (needed, coverage.blind) {
            // It was right when it was last seen.
            (Err(Verdict::Done), Some(failure)) => return Ok(Verdict::BlockedUntilWatch(failure)),
            (needed, _) => needed?,
        };
        if let Some(verdict) = repair::objection(self.source, want, &action, self.inventory) {
            return Ok(verdict);
        }
        Ok(match action {
            Action::Create | Action::Update { .. } if !recorded => {
                Verdict::Wait(WaitingFor::Event(Awaited::KindsStored))
            }
            action => Verdict::Act(resource, action),
        })
    }

    fn needed_write(&mut self, want: &Body, task: &Task) -> Decision<Action> {
        let (source, control, live) = (self.source, &self.cx.control, self.inventory.live(&want.key));
        let owner = live.and_then(LiveCopy::owner);
        let facts = ClaimFacts {
            federation: &self.cx.federation,
            source: &source.key,
            adopt: source.options.adopt,
            is_template: control.is_host
                && live.is_some_and(|live| control.templates.contains(&*live.version.uid.to_string())),
            owner_exists: match owner.and_then(|owner| self.desired.get(owner)).map(|owner| &owner.role) {
                Some(Role::Unassigned) => None,
                role => Some(!matches!(role, Some(Role::Stray))),
            },
        };
        let runs = want.traits().runnable_hook().is_some();
        let adoption = match rules::judge_claim(live, &facts) {
            _ if runs && source.run_of(want).is_none() => return Err(Verdict::AwaitingWave),
            Claim::Own | Claim::Adopt(_) if runs => return self.needed_run(want, task),
            Claim::Create
                if task.hook != HookState::Retried && source.run_of(want).is_some_and(|run| run.has_failed(want)) =>
            {
                return Err(Verdict::Done);
            }
            Claim::Refused(_) if let Some(verdict) = self.shared_with_owner(want) => return Err(verdict),
            Claim::Own => return self.needed_update(want, live.ok_or(Verdict::Wait(WaitingFor::Object))?),
            Claim::Create => None,
            Claim::Adopt(adoption) => Some(adoption),
            Claim::Suspended => return Err(Verdict::Suspended),
            Claim::OwnerUnknown => return Err(Verdict::Wait(WaitingFor::Object)),
            // A watch shows changes only to what has our label.
            Claim::Refused(failure) if self.inventory.is_unwatched(&want.key) => {
                return Err(Verdict::BlockedUntilPoll(failure));
            }
            Claim::Refused(failure) => return Err(Verdict::BlockedUntilWatch(failure)),
        };
        if let Some((rival, failure)) = self.earlier_claim(&want.key) {
            // Its attempt shows whose the object is. To name the rival until then would cost two writes at each restart.
            if self.desired.task(rival, &want.key).is_some_and(|task| task.progress.is_first_attempt()) {
                return Err(Verdict::Wait(WaitingFor::Time(self.cx.now + RIVAL_WAIT)));
            }
            return Err(Verdict::BlockedUntilWatch(failure));
        }
        let rescales = want.replicas.is_some() && live.is_some_and(|live| live.replicas != want.replicas);
        let autoscaled = (want.split || rescales) && self.is_autoscaled(want)?;
        Ok(if adoption.is_some() { Action::Update { adoption, autoscaled, drift: false } } else { Action::Create })
    }

    /// What a hook needs whose Job or Pod exists. One that is under way is left alone, since most of it is immutable.
    fn needed_run(&self, want: &Body, task: &Task) -> Decision<Action> {
        let (live, run) = (self.inventory.live(&want.key), self.source.run_of(want));
        let state = live.and_then(|live| live.marks().hook).filter(|(id, _)| run.is_some_and(|run| run.id == *id));
        match state.filter(|_| live.and_then(LiveCopy::owner) == Some(&self.source.key)) {
            Some((_, HookProgress::Succeeded)) => Err(Verdict::Done),
            Some((_, HookProgress::Failed)) if task.hook == HookState::Retried => Ok(Action::Rerun),
            Some(_) if !rules::is_edit(&self.source.key, live, want) => Err(Verdict::Done),
            _ => Ok(Action::Rerun),
        }
    }

    /// The verdict on another source's copy, if that may stand for this one's.
    fn shared_with_owner(&self, want: &Body) -> Option<Verdict> {
        let live = self.inventory.live(&want.key).filter(|live| live.watched && !live.terminating)?;
        let owner = self.desired.get(live.owner()?).filter(|owner| !owner.is_stray())?;
        let theirs = owner.tasks.get(&want.key)?;
        if !want.is_shareable && !theirs.want.as_ref().is_some_and(|theirs| theirs.is_shareable) {
            return None;
        }
        let has_content = live.stamp_of(&owner.key)?.content == want.hash;
        let is_tended = owner.is_applying() && theirs.want.as_ref().is_some_and(|theirs| theirs.hash == want.hash);
        if has_content
            && (live.values.need(false) == Need::Nothing || (is_tended && theirs.progress.phase() == Phase::Done))
        {
            return Some(Verdict::Done);
        }
        let is_coming = owner.needs_render || (is_tended && theirs.progress.is_first_attempt());
        is_coming.then_some(Verdict::Wait(WaitingFor::Time(self.cx.now + RIVAL_WAIT)))
    }

    /// What the source's own copy needs.
    fn needed_update(&mut self, want: &Body, live: &LiveCopy) -> Decision<Action> {
        let stamp = live.stamp_of(&self.source.key).ok_or(Verdict::Wait(WaitingFor::Object))?;
        let (is_drift, strict) = (self.source.owner().wrote(stamp, want), self.source.options.strict);
        let mut need = if is_drift && live.watched { live.values.need(strict) } else { Need::Write };
        match need {
            // The read brings the body along.
            Need::Comparison if self.desired.offloaded().recipe(&self.source.key).is_some() => {
                return Ok(Action::Inspect);
            }
            Need::Comparison => return Err(Verdict::Wait(WaitingFor::Body)),
            Need::Read => return Ok(Action::Inspect),
            _ => self.reads_autoscalers = false,
        }
        let restarts = marks::needs_restart(self.source, want, self.inventory);
        // Two changes that are written together restart the pods once.
        if restarts && want.traits().configs.iter().any(|config| self.flights.get(config).is_some()) {
            return Err(Verdict::Wait(WaitingFor::Object));
        }
        let is_drift = is_drift && !restarts;
        need = need.max(if restarts { Need::Write } else { Need::Nothing });
        let for_replicas = match want.replicas {
            Some(_) if want.replicas == live.replicas => Need::Nothing,
            Some(_) if is_drift => live.values.need_for_replicas(live.replicas),
            Some(_) => Need::Write,
            None => Need::Nothing,
        };
        let at_stake =
            for_replicas != Need::Nothing || (need == Need::Write && rules::may_reset_replicas(want, live, strict));
        let autoscaled = (at_stake || want.split) && self.is_autoscaled(want)?;
        if !autoscaled {
            need = need.max(for_replicas);
        }
        match need {
            Need::Write => Ok(Action::Update { adoption: None, autoscaled, drift: is_drift }),
            Need::DryRun => Ok(Action::Verify { autoscaled }),
            _ if want.read && live.body().is_none() => Ok(Action::Inspect),
            _ => Err(Verdict::Done),
        }
    }

    fn decide_removal(&mut self, key: &ObjectKey, task: &Task) -> Decision {
        let (now, unsure) = (self.cx.now, self.inventory.is_unsure(key));
        let own = self.inventory.live(key).and_then(|live| Some((live, live.stamp_of(&self.source.key)?)));
        if own.is_none() && !unsure {
            return Ok(Verdict::Done);
        }
        let resource = known(self.reads.preferred(now, key.kind()))?.cloned().ok_or(Verdict::KindGone)?;
        let Some((live, stamp)) = own.filter(|_| !unsure) else { return Ok(Verdict::Act(resource, Action::Inspect)) };
        // What was seen before an outage is judged again only once it is listed again.
        known(self.reads.watch_copies(now, &resource, key.namespace()))?;
        if self.source.preserves() && !live.terminating {
            return Ok(Verdict::Suspended);
        }
        let wave = Wave::Numbered(live.marks().wave.unwrap_or_default());
        if self.source.is_applying() && !live.terminating && !self.source.has_reached(&wave) {
            return Ok(Verdict::AwaitingWave);
        }
        Ok(match self.removal(key, task, live, stamp) {
            Removal::Delete(permit) => Verdict::Act(resource, Action::Delete(permit)),
            Removal::Orphan(permit) => Verdict::Act(resource, Action::Orphan(permit)),
            Removal::HandOver(heir, permit) => Verdict::Act(resource, Action::HandOver(heir, permit)),
            // No watch would tell when it has gone.
            Removal::Terminating if !live.watched => Verdict::Done,
            Removal::Terminating => Verdict::Terminating,
            Removal::Suspended => Verdict::Suspended,
            Removal::Held(hold) => Verdict::Held(hold),
            Removal::NeedsCounting => Verdict::Wait(WaitingFor::DeleteCount),
            Removal::AwaitsHeirs if self.desired.is_rendering() => Verdict::Wait(WaitingFor::Event(Awaited::Renders)),
            Removal::AwaitsHeirs => Verdict::Wait(WaitingFor::Event(Awaited::CostlyRender)),
            Removal::AwaitsSibling(sibling) => Verdict::AwaitingSibling(sibling),
            Removal::AwaitsHeirsRecord => Verdict::AwaitingHandover,
            Removal::AwaitsReplacements => Verdict::Wait(WaitingFor::Replacements),
        })
    }

    fn removal(&self, key: &ObjectKey, task: &Task, live: &LiveCopy, stamp: &Stamp) -> Removal {
        let (source, options) = (self.source, &self.source.options);
        let inputs = source.all_inputs(self.cx.labels_input);
        let is_explained = if options.intent.rolls_back() {
            // The host's inputs go back with the revision. Those of the member do not.
            let (mut own, (name, labels)) = (source.render.inputs.clone(), self.cx.labels_input);
            own.add(name, labels);
            source.last_prune.as_ref().is_some_and(|last| !own.changed_since(&last.inputs))
        } else {
            rules::edit_explains(source.last_prune.as_deref(), options.generation, &inputs, stamp)
        };
        let asked = if options.deleting {
            Asked::ByDeletingTheSource
        } else if is_explained {
            Asked::ByAnEdit
        } else {
            Asked::No
        };
        let held = options.held;
        let users = self.inventory.users(key).iter().filter_map(|user| self.desired.get(user));
        let heirs: SmallVec<[Heir<'_>; 1]> = users
            .filter(|other| other.wants(key))
            .map(|other| Heir {
                source: &other.key,
                recorded: !matches!(other.role, Role::Assigned(Assignment::Hold { recorded: false, .. })),
                may_adopt: other.options.may_adopt,
            })
            .collect();
        let arrived = Replacements::Arrived;
        let facts = RemovalFacts {
            owner: (!source.is_stray()).then(|| source.owner()),
            policy: source.removal_policy(key, live),
            orphan_all: options.orphan_all,
            asked,
            clearance: match task.clearance {
                Clearance::Unexamined | Clearance::Counting if held => Clearance::Held,
                clearance => clearance,
            },
            slip: matches!(source.role, Role::Assigned(Assignment::Remove { slip: true, .. })),
            replacements: source.replacements.as_deref().unwrap_or(&arrived),
            released: task.released,
            heirs: (!self.desired.is_rendering() && !self.desired.may_yet_want(key)).then_some(&heirs[..]),
            unread_sibling: self.desired.unread_sibling(source, key),
        };
        rules::judge_removal(key, live, stamp, &facts)
    }

    /// A source that wanted the object before this one did, and may have it.
    fn earlier_claim(&self, key: &ObjectKey) -> Option<(&SourceKey, Failure)> {
        let earlier = self.inventory.users(key).iter().take_while(|user| **user != self.source.key);
        let rivals = earlier
            .filter_map(|user| self.desired.get(user))
            .filter(|other| other.tasks.get(key).is_some_and(|task| task.want.is_some() && other.acts_on(key, task)));
        rules::earlier_claim(rivals.map(|rival| (&rival.key, rival.options.adopt)), self.inventory.live(key))
    }

    fn is_autoscaled(&mut self, want: &Body) -> Decision<bool> {
        self.reads_autoscalers = true;
        let query = rules::autoscalers(want.key.namespace());
        let found = match self.reads.look_up(self.cx.now, &self.source.key, &query) {
            Known::Pending => return Err(WAIT_FOR_READS),
            Known::Yes(found) => Some(found.objects().ok_or(WAIT_FOR_READS)?),
            Known::Failed(_) => None,
        };
        let live = self.inventory.live(&want.key);
        let autoscaled = rules::keeps_replicas(want, live, found.as_deref()).map_err(Verdict::BlockedUntilWatch)?;
        // One may just have been made, and a write would undo its scaling. A split asks at every
        // decision, so in a namespace whose autoscalers keep changing it would never be written.
        if found.is_some() && !autoscaled && !want.split && self.reads.is_stale(&query) {
            return Err(WAIT_FOR_READS);
        }
        Ok(autoscaled)
    }
}
