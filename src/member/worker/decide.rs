//! Judges one task against the live object: the rules of ownership, drift and removal.

use serde_json::Value;

use super::{
    Worker,
    state::{Role, Task, Tracked},
};
use crate::{
    api::{DeletionPolicy, LabelSelector, Reason},
    member::{
        Known,
        digest::{Digest, Holder, Proof},
        feeds::Purpose,
    },
    model::{Failure, GroupKind, ObjectKey, Query, REPLICAS, Resource, SourceKey, scales},
    render::{self, Body},
};

#[derive(Debug)]
pub enum Verdict {
    Done,
    /// Something that it depends on is on its way.
    Wait,
    /// It cannot succeed, and a watch will show when that changes.
    Barred(Failure),
    /// The object is somebody else's, and only another look shows when that changes.
    Foreign(Failure),
    Suspended,
    Vanishing,
    Passing,
    Held,
    /// The body was dropped, and is needed.
    Render,
    Act(Resource, Action),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Inspect,
    Create,
    Update {
        adopt: bool,
        autoscaled: bool,
        drift: bool,
    },
    Delete,
    Orphan,
    /// Make another source the owner.
    Pass(SourceKey),
}

/// Lets `?` end a decision early.
type Decision<T = Verdict> = Result<T, Verdict>;

impl<T> Known<T> {
    fn or_wait(self) -> Decision<T> {
        match self {
            Self::Yes(value) => Ok(value),
            Self::Pending => Err(Verdict::Wait),
            Self::Failed(failure) => Err(Verdict::Barred(failure)),
        }
    }
}

impl Worker {
    pub(super) fn decide(&mut self, source: &Tracked, key: &ObjectKey, task: &mut Task) -> Verdict {
        if self.flying.contains_key(key) {
            return Verdict::Wait;
        }
        let decision = match task.want.clone() {
            Some(want) => self.decide_write(source, &want, task),
            None => self.decide_removal(source, key, task),
        };
        match decision.unwrap_or_else(|verdict| verdict) {
            Verdict::Act(_, action) if action != Action::Inspect && self.control.suspended => Verdict::Suspended,
            Verdict::Barred(failure) if failure.reason == Reason::KindNotServed && self.awaits_own_crd(source) => {
                Verdict::Wait
            }
            verdict => verdict,
        }
    }

    fn decide_write(&mut self, source: &Tracked, want: &Body, task: &mut Task) -> Decision {
        let key = &want.key;
        if want.is_template && self.control.is_host {
            return Ok(Verdict::Done);
        }
        let resource = self.catalog.resolve(self.now, key.kind(), &want.version).or_wait()?;
        if source.render.guessed.contains(key.kind()) || resource.namespaced == key.namespace().is_empty() {
            // The render that knows the kind's scope is already queued.
            return Ok(Verdict::Wait);
        }
        let coverage = self.feeds.cover(self.now, Purpose::Copies, &resource, key.namespace()).or_wait()?;
        let recorded = self.kinds.require(key.kind(), if coverage.wide { "" } else { key.namespace() });
        let slot = self.slots.get(key).ok_or(Verdict::Wait)?;
        if slot.unsure {
            return Ok(Verdict::Act(resource, Action::Inspect));
        }
        let action = match &slot.live {
            Some(live) if live.stamp_of(&source.key).is_some() => match self.judge_own(source, want, task)? {
                Some(action) => action,
                None => return Ok(Verdict::Done),
            },
            live => {
                let live_replicas = live.as_ref().map(|live| live.replicas);
                let mut action = match live {
                    Some(live) => self.judge_other(source, want, live)?,
                    None => Action::Create,
                };
                if let Some(rival) = self.earlier_claimant(&source.key, key) {
                    return Ok(Verdict::Barred(Failure::new(Reason::NotOwned, format!("{rival} asked for it first"))));
                }
                let rescales = want.replicas.is_some() && live_replicas.is_some_and(|live| live != want.replicas);
                if (want.split || rescales) && self.is_autoscaled(source, want, task)? {
                    action = Action::Update { adopt: true, autoscaled: true, drift: false };
                }
                action
            }
        };
        Ok(match action {
            Action::Inspect => Verdict::Act(resource, action),
            _ if !recorded => Verdict::Wait,
            _ => Verdict::Act(resource, action),
        })
    }

    /// What our own copy needs, if anything.
    fn judge_own(&mut self, source: &Tracked, want: &Body, task: &mut Task) -> Decision<Option<Action>> {
        let live = self.slots.get_mut(&want.key).and_then(|slot| slot.live.as_mut()).ok_or(Verdict::Wait)?;
        if live.terminating {
            return Err(Verdict::Barred(terminating()));
        }
        if live.protected {
            return Err(Verdict::Suspended);
        }
        let stamp = live.stamp_of(&source.key).ok_or(Verdict::Wait)?;
        let same_content = stamp.content == want.hash;
        // After a restore of the host, the stamp is written afresh.
        let current =
            same_content && stamp.owner_uid == source.terms.uid && stamp.generation <= source.terms.generation;
        if current && let Proof::Unchecked(fields) = &live.proof {
            live.proof = prove(fields, want, live.replicas).ok_or(Verdict::Render)?;
        }
        let fields_stand = current && live.watched && live.proof != Proof::Drifted;
        let replicas_differ =
            want.replicas.is_some() && want.replicas != live.replicas && !(current && live.proof == Proof::Intact);
        let lacks_body = want.read && live.body.is_none();

        task.reads_autoscalers = false;
        let autoscaled = (replicas_differ || want.split) && self.is_autoscaled(source, want, task)?;
        Ok(if fields_stand && (autoscaled || !replicas_differ) {
            lacks_body.then_some(Action::Inspect)
        } else {
            Some(Action::Update { adopt: false, autoscaled, drift: current })
        })
    }

    /// Whether an object that is not this source's may become so.
    fn judge_other(&self, source: &Tracked, want: &Body, live: &Digest) -> Decision<Action> {
        let not_owned = |message: String| Failure::new(Reason::NotOwned, message);
        // A watch shows changes only to what has our label.
        let refuse = |failure: Failure| if live.watched { Verdict::Barred(failure) } else { Verdict::Foreign(failure) };
        if self.control.is_host && self.control.templates.contains(&live.guard.uid) {
            return Err(if want.is_template {
                Verdict::Done
            } else {
                refuse(not_owned("it is a template, which is never written to".into()))
            });
        }
        let adopt = source.terms.adopt;
        match &live.holder {
            _ if live.terminating => return Err(refuse(terminating())),
            Holder::Federation(other) => {
                return Err(refuse(not_owned(format!("it belongs to the federation {other:?}"))));
            }
            Holder::Source(owner, _) => match self.sources.get(owner).map(|owner| &owner.role) {
                Some(Role::Stray) if adopt => {}
                Some(Role::Stray) => {
                    let message = format!(
                        "it belongs to {owner}, which no longer exists; set adopt: true, or run `fedsync prune`"
                    );
                    return Err(refuse(not_owned(message)));
                }
                Some(Role::Unknown) => return Err(Verdict::Wait),
                _ => return Err(refuse(not_owned(format!("it belongs to {owner}")))),
            },
            Holder::Nobody { orphaned_from }
                if adopt || orphaned_from.as_deref() == Some(&self.orphan_note(&source.key)) => {}
            Holder::Nobody { .. } => {
                return Err(refuse(not_owned(
                    "it exists, and fedsync did not create it; set adopt: true to take it over".into(),
                )));
            }
        }
        if live.protected {
            return Err(Verdict::Suspended);
        }
        Ok(Action::Update { adopt: true, autoscaled: false, drift: false })
    }

    fn decide_removal(&mut self, source: &Tracked, key: &ObjectKey, task: &mut Task) -> Decision {
        let slot = self.slots.get(key).ok_or(Verdict::Done)?;
        let own = slot.live.as_ref().filter(|live| live.stamp_of(&source.key).is_some());
        if own.is_none() && !slot.unsure {
            return Ok(Verdict::Done);
        }
        let Some(resource) = self.catalog.preferred(self.now, key.kind()).or_wait()?.cloned() else {
            // A kind that is not served has no objects.
            self.observe_absence(key, u64::MAX);
            return Ok(Verdict::Done);
        };
        let Some(live) = own.filter(|_| !slot.unsure) else { return Ok(Verdict::Act(resource, Action::Inspect)) };
        // What was seen before an outage is judged again only once it is listed again.
        self.feeds.cover(self.now, Purpose::Copies, &resource, key.namespace()).or_wait()?;
        if live.terminating {
            return Ok(if live.watched { Verdict::Vanishing } else { Verdict::Done });
        }
        if source.terms.orphan_all {
            return Ok(Verdict::Act(resource, Action::Orphan));
        }
        let stray = matches!(source.role, Role::Stray);
        if live.protected && !stray {
            return Ok(Verdict::Suspended);
        }
        if self.is_rendering() {
            // A source that is not rendered yet may want it.
            self.removal_waits = true;
            return Ok(Verdict::Wait);
        }
        if let Some(heir) = self.claimants(key).find(|heir| heir.key != source.key).filter(|_| !stray) {
            return Ok(match heir.role {
                Role::Hold { recorded: false, .. } => Verdict::Passing,
                _ => Verdict::Act(resource, Action::Pass(heir.key.clone())),
            });
        }
        let spared = source.terms.spared.contains(key);
        let action = match if spared { DeletionPolicy::Orphan } else { live.policy(key, source.terms.deletion_policy) }
        {
            DeletionPolicy::Delete => Action::Delete,
            DeletionPolicy::Orphan if stray => Action::Orphan,
            DeletionPolicy::Orphan => return Ok(Verdict::Act(resource, Action::Orphan)),
        };
        let protected = live.protected;
        self.clear_deletion(source, key, task)?;
        if source.has_unserved_namesake(key) {
            return Ok(Verdict::Wait);
        }
        Ok(if protected { Verdict::Suspended } else { Verdict::Act(resource, action) })
    }

    /// The sources that want the object, first come first. The one being worked on is not among them.
    fn claimants<'a>(&'a self, key: &'a ObjectKey) -> impl Iterator<Item = &'a Tracked> {
        let users = self.slots.get(key).into_iter().flat_map(|slot| &slot.users);
        let sources = users.filter_map(|user| self.sources.get(user)).map(|source| &**source);
        sources.filter(move |source| source.tasks.get(key).is_some_and(|task| task.want.is_some()))
    }

    fn earlier_claimant(&self, source: &SourceKey, key: &ObjectKey) -> Option<&SourceKey> {
        let slot = self.slots.get(key)?;
        let mut earlier = slot.users.iter().take_while(|user| *user != source);
        earlier.find(|user| {
            self.sources.get(user).is_some_and(|other| {
                other.tasks.get(key).is_some_and(|task| task.want.is_some() && other.acts_on(key, task))
                    && (slot.live.is_none() || other.terms.adopt)
            })
        })
    }

    fn is_autoscaled(&mut self, source: &Tracked, want: &Body, task: &mut Task) -> Decision<bool> {
        task.reads_autoscalers = true;
        let query = autoscalers(want.key.namespace());
        let autoscaled = match self.look_up(&source.key, &query) {
            Known::Pending => return Err(Verdict::Wait),
            Known::Yes(autoscalers) if autoscalers.iter().any(|autoscaler| scales(autoscaler, &want.key)) => true,
            // A share is not held up by an autoscaler that merely may have come.
            Known::Yes(_) if self.lookups.is_stale(&query) && !want.split => return Err(Verdict::Wait),
            Known::Yes(_) => false,
            // Autoscalers cannot be read, but the one built in leaves its name on what it scales.
            Known::Failed(_) => {
                let live = self.slots.get(&want.key).and_then(|slot| slot.live.as_ref());
                !want.split && live.is_some_and(|live| live.scaler.as_deref() == Some("kube-controller-manager"))
            }
        };
        if autoscaled && want.split {
            let message = "replicas: a HorizontalPodAutoscaler targets this workload, so its replicas cannot be split";
            return Err(Verdict::Barred(Failure::new(Reason::NotAllowed, message)));
        }
        Ok(autoscaled)
    }

    /// A source that brings its own CRD is given a moment for the kind to be served.
    fn awaits_own_crd(&mut self, source: &Tracked) -> bool {
        source.wrote_crd.is_some_and(|wrote| self.wake_after(&source.key, wrote, std::time::Duration::from_secs(2)))
    }

    /// The value of `fedsync.io/orphaned-from`.
    pub(super) fn orphan_note(&self, source: &SourceKey) -> String {
        format!("{}/{source}", self.federation)
    }
}

pub fn autoscalers(namespace: &str) -> Query {
    let kind = GroupKind::new("autoscaling", "HorizontalPodAutoscaler");
    Query { kind, version: "v1".into(), namespace: namespace.into(), name: None, selector: LabelSelector::default() }
}

/// Compares the fields that we still manage with those that the body sets. `None` if the body was dropped.
fn prove(fields: &[u8], want: &Body, live_replicas: Option<i64>) -> Option<Proof> {
    let body: Value = serde_json::from_slice(&want.json).ok()?;
    let fields: Value = serde_json::from_slice(fields).unwrap_or_default();
    // Replicas are compared by value, since an autoscaler takes the field over.
    let skipped: Vec<String> = want.keep.iter().cloned().chain(want.replicas.map(|_| REPLICAS.to_owned())).collect();
    Some(if !render::covers(&fields, &body, &skipped) {
        Proof::Drifted
    } else if want.replicas.is_some() && want.replicas != live_replicas {
        Proof::OtherReplicas
    } else {
        Proof::Intact
    })
}

fn terminating() -> Failure {
    Failure::new(Reason::Terminating, "it is being deleted; it is created again once it is gone")
}
