//! Whether a source's own copy holds what the source wants, judged by its values.
//!
//! A mutating webhook makes values differ too. What the member made of fedsync's last write is therefore the
//! [`Baseline`], and a copy that still differs in just that way is right. After a restart, a dry run gives it.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde_json::Value;

use super::clearing::is_filling;
use crate::{
    fields::{self, Managers, Origin, Role},
    model::{Hash, REPLICAS, Stamp, canonical, fingerprint, printable, split_api_version},
    render::{self, Body},
};

/// The most additions that a warning names.
const ADDITIONS_NAMED: usize = 3;

/// A source as the host has it now.
#[derive(Debug, Clone, Copy)]
pub struct Owner<'a> {
    pub uid: &'a str,
    pub generation: i64,
    /// Its copies get [`Stamp::is_v2`].
    pub is_v2: bool,
}

impl Owner<'_> {
    /// The copy knows more than the host does: the host was restored from a backup, or the source was made anew.
    pub fn is_behind(&self, stamp: &Stamp) -> bool {
        *stamp.owner_uid != *self.uid || stamp.generation > self.generation
    }

    /// Whether the copy was last written with `want`. After a restore of the host, its stamp is written afresh.
    pub fn wrote(&self, stamp: &Stamp, want: &Body) -> bool {
        stamp.content == want.hash && stamp.is_v2 == self.is_v2 && !self.is_behind(stamp)
    }
}

/// What is known of a copy's values, beside the content that its stamp names.
#[derive(Debug, Clone)]
pub struct Values {
    state: State,
    baseline: Option<Arc<Baseline>>,
    /// Changes with the values and with who claims them, and not with the status.
    hash: u64,
    /// It holds something besides fedsync's own fields, which an edit may leave behind.
    pub has_leftovers: bool,
    pub owns_replicas: bool,
}

#[derive(Debug, Clone)]
enum State {
    /// Holds the object, until its source is rendered. A thin pointer keeps every copy's state small.
    Uncompared(Arc<Box<[u8]>>),
    /// It was seen only in another API version, or was not kept.
    Unread,
    Same,
    Differs(Box<Findings>),
}

/// How a copy differs from a manifest, `spec.replicas` aside.
#[derive(Debug, Clone, Default)]
pub struct Findings {
    /// Of the values that differ; 0 if none does.
    changes: u64,
    missing_nulls: u32,
    may_have_lost_null: bool,
    /// Another writer has had a hand in it, so no dry run could explain it.
    is_certain: bool,
    /// It has differed so since its creation. A dry run would be an update, which some webhooks leave alone.
    is_from_creation: bool,
    /// The warning that names what people have added.
    additions: Option<Box<str>>,
}

/// How the member's own answer to a manifest differs from it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Baseline {
    changes: u64,
    /// How many of the manifest's nulls the kind does not keep.
    missing_nulls: u32,
    /// Of `spec.replicas`, unless an autoscaler has it.
    replicas: u64,
    /// Of the additions that `drift: Strict` could not remove.
    additions: u64,
}

/// What a source's own copy needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Nothing,
    /// Values differ, perhaps by the member's own doing.
    DryRun,
    Write,
    /// [`Values::compare`] must be called.
    Comparison,
    Read,
}

impl Values {
    /// `stamp` is the one on the object, if it is a copy. `content` is a hash of all but its status.
    pub fn new(object: &Value, managers: &Managers<'_>, stamp: Option<&Stamp>, content: u64) -> Self {
        let extracted = managers.ours().map(|ours| fields::extract(object, ours.fields()));
        let is_tidy = !managers.need_tidying() && !managers.span_versions();
        let by_hand = managers.iter().any(|it| it.role == Role::Person);
        let state = match (stamp, &extracted) {
            (None, _) => State::Unread,
            (Some(stamp), Some(extracted)) if !by_hand && Hash::of_json(&extracted.manifest) == stamp.content => {
                State::Same
            }
            _ => State::Uncompared(canonical(object).into_boxed_slice().into()),
        };
        let claims = managers.iter().filter(|it| it.entry["subresource"] != "status");
        Self {
            baseline: matches!(state, State::Same).then(|| Baseline::default().shared()),
            state,
            hash: fingerprint((content, claims.map(|it| (it.name, it.fields())).collect::<Vec<_>>())),
            has_leftovers: by_hand || !is_tidy || extracted.is_none_or(|extracted| !extracted.is_all),
            owns_replicas: managers.we_own(&["spec", "replicas"]),
        }
    }

    /// Keeps what was found out about an `earlier` version of the same object with the same stamp.
    pub fn follow(&mut self, earlier: &Self) {
        self.baseline = self.baseline.take().or_else(|| earlier.baseline.clone());
        if self.hash == earlier.hash && !matches!(earlier.state, State::Unread) {
            self.state = earlier.state.clone();
        }
    }

    /// Compares the object with `want`, unless that is done. `None` says that its stamp names other content.
    pub fn compare(&mut self, want: Option<&Body>) {
        let State::Uncompared(json) = &self.state else { return };
        let read = |want: &Body| {
            let live: Value = serde_json::from_slice(json).ok()?;
            (split_api_version(live["apiVersion"].as_str()?).1 == &*want.version).then_some(live)
        };
        let Some((want, live)) = want.and_then(|want| Some((want, read(want)?))) else {
            return self.state = State::Unread;
        };
        let findings = Findings::of(&want.json, &want.keep, &live, want.sensitive);
        let as_it_is = findings.baseline(live["spec"]["replicas"].as_i64());
        let has_replicas = want.replicas.is_none_or(|replicas| live["spec"]["replicas"] == replicas);
        if findings.changes == 0 && !findings.may_have_lost_null && has_replicas {
            self.baseline.get_or_insert_with(|| Baseline { replicas: 0, ..as_it_is }.shared());
        } else if findings.is_from_creation {
            self.baseline.get_or_insert_with(|| as_it_is.shared());
        }
        let is_same = findings.changes == 0 && findings.missing_nulls == 0 && findings.additions.is_none();
        self.state = if is_same { State::Same } else { State::Differs(findings.into()) };
    }

    /// The size of the object, while it is kept for [`Self::compare`].
    pub fn kept_bytes(&self) -> Option<usize> {
        if let State::Uncompared(json) = &self.state { Some(json.len()) } else { None }
    }

    pub fn set_baseline(&mut self, baseline: Baseline) {
        self.baseline = Some(baseline.shared());
    }

    /// The member has refused the dry run for a field that nobody can have changed, so the copy is as it was created.
    pub fn accept(&mut self, replicas: Option<i64>) {
        self.baseline = Some(self.findings().unwrap_or(&Findings::default()).baseline(replicas).shared());
    }

    /// What people have added to the copy, as a warning.
    pub fn additions(&self) -> Option<&str> {
        self.findings()?.additions.as_deref()
    }

    /// For a copy whose stamp names what is wanted.
    pub fn need(&self, strict: bool) -> Need {
        let findings = match &self.state {
            State::Uncompared(_) => return Need::Comparison,
            State::Unread => return Need::Read,
            State::Same => return Need::Nothing,
            State::Differs(findings) => findings,
        };
        let has_stayed = |text: &str| self.baseline.as_ref().is_some_and(|it| it.additions == fingerprint(text));
        match &self.baseline {
            _ if strict && findings.additions.as_deref().is_some_and(|text| !has_stayed(text)) => Need::Write,
            Some(baseline) if findings.missing_nulls > baseline.missing_nulls => Need::Write,
            None if findings.may_have_lost_null && !findings.is_certain => Need::DryRun,
            _ if findings.changes == 0 => Need::Nothing,
            Some(baseline) if baseline.changes == findings.changes => Need::Nothing,
            None if !findings.is_certain => Need::DryRun,
            _ => Need::Write,
        }
    }

    /// For a copy whose `live` replicas are not those of its manifest, if no autoscaler is entitled to them.
    pub fn need_for_replicas(&self, live: Option<i64>) -> Need {
        match &self.baseline {
            Some(baseline) if baseline.replicas == fingerprint(live) => Need::Nothing,
            None if self.owns_replicas => Need::DryRun,
            _ => Need::Write,
        }
    }

    fn findings(&self) -> Option<&Findings> {
        if let State::Differs(findings) = &self.state { Some(findings) } else { None }
    }
}

impl Findings {
    /// `keep` are the pointers at which the live value stands.
    fn of(manifest: &[u8], keep: &[String], live: &Value, sensitive: bool) -> Self {
        let mut manifest: Value = serde_json::from_slice(manifest).unwrap_or_default();
        let replicas = manifest.pointer(REPLICAS).filter(|it| it.is_i64()).map(|_| REPLICAS.to_owned());
        render::keep_live(&mut manifest, live, &keep.iter().cloned().chain(replicas).collect::<Vec<_>>());
        let found = fields::compare(&manifest, live);

        let changed = found.changes.iter().map(|change| (&change.path, change.live));
        let fillings = || found.extras.iter().filter(|extra| is_filling(extra));
        let unclaimed = found.extras.iter().filter(|extra| extra.fills_empty && extra.origin == Origin::Server);
        let differing: Vec<_> =
            changed.chain(fillings().chain(unclaimed).map(|extra| (&extra.path, extra.value))).collect();
        // Without its entry, fedsync could not tell later which fields this manifest had set.
        let is_unclaimed = Managers::of(live).ours().is_none();

        let mut added: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for extra in &found.extras {
            if let Origin::Person(manager) = extra.origin {
                added.entry(manager).or_default().push(extra.path.show(sensitive));
            }
        }
        let is_certain = is_unclaimed || fillings().next().is_some() || found.changes.iter().any(|it| !it.is_ours);
        // An apply of `stringData` changes a Secret's `data` and claims none of it.
        let is_traceable = live["kind"] != "Secret" && found.changes.iter().all(|it| !it.leaves_no_trace);
        Self {
            changes: if differing.is_empty() && !is_unclaimed { 0 } else { fingerprint((&differing, is_unclaimed)) },
            missing_nulls: found.missing_nulls.try_into().unwrap_or(u32::MAX),
            may_have_lost_null: found.may_have_lost_null,
            is_certain,
            is_from_creation: !is_certain && is_traceable && Managers::of(live).is_as_created(),
            additions: (!added.is_empty()).then(|| printable(&describe(&added)).into()),
        }
    }

    /// The baseline by which the copy is right as it is.
    fn baseline(&self, replicas: Option<i64>) -> Baseline {
        let Self { changes, missing_nulls, .. } = *self;
        Baseline { changes, missing_nulls, replicas: fingerprint(replicas), additions: 0 }
    }
}

impl Baseline {
    /// Nearly all are one of two, which then take no memory of their own.
    fn shared(self) -> Arc<Self> {
        static USUAL: LazyLock<[Arc<Baseline>; 2]> =
            LazyLock::new(|| [Baseline::default(), Findings::default().baseline(None)].map(Arc::new));
        USUAL.iter().find(|usual| ***usual == self).cloned().unwrap_or_else(|| Arc::new(self))
    }

    /// `reply` is the member's answer to a write or a dry run of `manifest`.
    pub fn new(manifest: &[u8], keep: &[String], reply: &Value, sensitive: bool, strict: bool) -> Self {
        let findings = Findings::of(manifest, keep, reply, sensitive);
        let is_autoscaled = keep.iter().any(|pointer| pointer == REPLICAS);
        Self {
            changes: findings.changes,
            missing_nulls: findings.missing_nulls,
            replicas: if is_autoscaled { 0 } else { fingerprint(reply["spec"]["replicas"].as_i64()) },
            additions: findings.additions.as_deref().filter(|_| strict).map_or(0, fingerprint),
        }
    }
}

fn describe(added: &BTreeMap<&str, Vec<String>>) -> String {
    let by = |(manager, paths): (&&str, &Vec<String>)| {
        let more = paths.len().checked_sub(ADDITIONS_NAMED).filter(|more| *more > 0);
        let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
        format!("{manager} added {}{more}", paths[..paths.len().min(ADDITIONS_NAMED)].join(", "))
    };
    added.iter().map(by).collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests;
