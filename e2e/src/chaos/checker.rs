//! Judges the members by reading them directly. It shares no code with the daemon.
//!
//! A copy must keep its UID for as long as its source's author means it to be there, so also
//! through a slip. Only an approval excuses its loss, or a relabelling that `maxDeletes` lets through.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    MEMBERS,
    holds::{HeldCopy, Hold},
    sources::{BYSTANDERS, CONTESTED, KINDS, Key, Placement, Slip, Source, Sources, data_of},
    story::Story,
};
use crate::{Scenario, Value, condition, config_map, items, text, wait_for_within};

const CONVERGENCE: Duration = Duration::from_secs(120);

/// A member, an object, and the edit since which it has been wanted.
type Period = (String, Key, usize);

pub struct Checker<'a> {
    s: &'a Scenario,
    story: &'a Story,
    /// `maxDeletes` is 0. Otherwise it is out of reach, and no member may hold anything back.
    holds_unasked: bool,
    /// By member and name, as the server returned them.
    bystanders: BTreeMap<(&'static str, &'static str), String>,
    uids: BTreeMap<Period, String>,
    excused: BTreeSet<Period>,
    /// Those that were seen to outlast a slip or a relabelling.
    spared: BTreeSet<Period>,
    approvals: usize,
}

impl<'a> Checker<'a> {
    pub fn new(s: &'a Scenario, story: &'a Story, holds_unasked: bool) -> Self {
        let (bystanders, uids, excused, spared) = Default::default();
        let mut checker = Self { s, story, holds_unasked, bystanders, uids, excused, spared, approvals: 0 };
        for (member, name) in MEMBERS.into_iter().flat_map(|member| BYSTANDERS.map(|name| (member, name))) {
            s.member(member).create(config_map(name, "theirs"));
            checker.bystanders.insert((member, name), checker.bytes(member, name));
        }
        checker
    }

    /// How many copies were followed, how many of them were spared, and how many holds were approved.
    pub fn counts(&self) -> (usize, usize, usize) {
        (self.uids.len(), self.spared.len(), self.approvals)
    }

    /// Fails if a bystander has changed, or a copy has gone or changed its UID without an excuse.
    pub fn follow_uids(&mut self, sources: &Sources, answering: &[&'static str]) {
        for member in MEMBERS {
            let live = answering.contains(&member).then(|| self.copies(member));
            for name in BYSTANDERS.into_iter().filter(|_| live.is_some()) {
                assert_eq!(self.bytes(member, name), self.bystanders[&(member, name)], "{member}: {name} was touched");
            }
            for source in sources.all.values() {
                let relabelled = source.placement == Placement::Zone && !sources.places(source, member);
                if !sources.places(source, member) && !relabelled {
                    continue;
                }
                for period in periods(source, member) {
                    if relabelled && !self.holds_unasked {
                        self.excused.insert(period);
                    } else if let Some(live) = live.as_ref().filter(|_| !self.excused.contains(&period)) {
                        self.follow(source, relabelled, live.get(&period.1), period);
                    }
                }
            }
        }
    }

    fn follow(&mut self, source: &Source, relabelled: bool, copy: Option<&Value>, period: Period) {
        let (member, key, _) = &period;
        let uid = copy.map(|copy| text(&copy["metadata"]["uid"]).to_owned());
        if let Some(known) = self.uids.get(&period) {
            let why = match &source.slip {
                Some(slip) if source.slip_drops(member, key) => format!("was lost to the slip {slip:?}"),
                _ if relabelled => "was lost to a relabelling that nobody approved".into(),
                _ => "stayed wanted, but is not the same object".into(),
            };
            assert_eq!(uid.as_ref(), Some(known), "{member}: {key:?} {why}");
            if relabelled || source.slip_drops(member, key) {
                self.spared.insert(period);
            }
        } else if source.slip.is_none() && copy.is_some_and(|copy| data_of(copy)["since"] == source.data(key)["since"])
        {
            // One that was written for an earlier period may still be on its way out.
            self.uids.extend(uid.map(|uid| (period, uid)));
        }
    }

    /// Approves whatever a member or a source holds, without a look at it. `choice` picks one hold.
    pub fn approve_blindly(&mut self, sources: &Sources, choice: usize) {
        let holds = Hold::all(self.s);
        if !holds.is_empty() {
            self.approve(sources, &holds[choice % holds.len()]);
        }
    }

    fn approve(&mut self, sources: &Sources, hold: &Hold) {
        if hold.approved {
            return;
        }
        self.story.tell(format!("the hold of {} is approved: {:?}", hold.name, hold.copies));
        for HeldCopy { source, member, key } in &hold.copies {
            let since = sources.all.get(source).and_then(|source| Some(source.objects.get(key)?.1));
            self.excused.extend(since.map(|since| (member.clone(), key.clone(), since)));
        }
        self.approvals += 1;
        hold.approve(self.s);
    }

    /// Waits until a daemon that nothing hinders has judged each slip, and shows each copy that it spares as held.
    pub fn await_holds(&mut self, sources: &Sources) {
        wait_for_within(CONVERGENCE, "the copies that a slip or a relabelling spares to show as held", || {
            self.follow_uids(sources, &MEMBERS);
            let holds = Hold::all(self.s);
            let shown = |(member, key, _): &Period| {
                holds.iter().flat_map(|hold| &hold.copies).any(|copy| (&copy.member, &copy.key) == (member, key))
            };
            let followed = |period: &Period| self.uids.contains_key(period) && !self.excused.contains(period);
            for (source, member) in sources.all.values().flat_map(|source| MEMBERS.map(|member| (source, member))) {
                let mut spared = periods(source, member).filter(|(_, key, _)| !sources.asks_for(source, member, key));
                if let Some(period) = spared.find(|period| followed(period) && !shown(period)) {
                    return Err(format!("no hold lists {period:?}"));
                }
            }
            Ok(())
        });
    }

    /// Approves the holds that have a cause, until the members hold exactly what the sources ask for.
    pub fn await_convergence(&mut self, sources: &Sources) {
        wait_for_within(CONVERGENCE, "the fleet to hold what the sources ask for", || {
            let holds = Hold::all(self.s);
            for hold in &holds {
                if self.has_cause(sources, hold) {
                    self.approve(sources, hold);
                }
            }
            MEMBERS.iter().try_for_each(|member| self.check_member(sources, member))?;
            holds.first().map_or(Ok(()), |hold| Err(format!("{} still holds {:?}", hold.name, hold.copies)))?;
            self.check_host(sources)
        });
        self.follow_uids(sources, &MEMBERS);
    }

    /// Any other hold has to end by itself.
    fn has_cause(&self, sources: &Sources, hold: &Hold) -> bool {
        hold.copies.iter().all(|HeldCopy { source, member, key }| {
            sources.all.get(source).is_some_and(|source| {
                // An edit to a selector is a slip too, if no member is in the zone at the time.
                let of_its_own =
                    source.slip.is_some() || source.may_be_refused() || source.placement == Placement::Zone;
                !sources.asks_for(source, member, key)
                    && if hold.is_of_a_member() { self.holds_unasked } else { of_its_own }
            })
        })
    }

    fn check_member(&self, sources: &Sources, member: &str) -> Result<(), String> {
        let mut allowed: BTreeMap<Key, Vec<(String, Value)>> = BTreeMap::new();
        for (name, source) in &sources.all {
            let wanted = source.objects.keys().filter(|key| sources.asks_for(source, member, key));
            for key in wanted.filter(|key| !BYSTANDERS.contains(&key.1.as_str())) {
                let owner = format!("FederatedResource/{}/{name}", self.s.id);
                allowed.entry(key.clone()).or_default().push((owner, source.data(key)));
            }
        }
        for (key, copy) in self.copies(member) {
            let found = (text(&copy["metadata"]["annotations"]["fedsync.io/owner"]).to_owned(), data_of(&copy));
            if !allowed.remove(&key).is_some_and(|allowed| allowed.contains(&found)) {
                return Err(format!("{member} holds {key:?} as {found:?}, which no source asks for"));
            }
        }
        allowed.keys().next().map_or(Ok(()), |key| Err(format!("{member} lacks {key:?}")))
    }

    fn check_host(&self, sources: &Sources) -> Result<(), String> {
        for stored in self.s.host.list("FederatedResource") {
            let name = text(&stored["metadata"]["name"]);
            let source = sources.all.get(name).ok_or_else(|| format!("the finalizer of {name} is stuck"))?;
            let placed = MEMBERS.iter().any(|member| sources.places(source, member));
            let trouble = match &source.slip {
                Some(slip @ (Slip::Selector(_) | Slip::ClusterName(..))) => Some(slip.reason()),
                Some(slip) if placed => Some(slip.reason()),
                _ if !placed && source.placement == Placement::Zone => Some("NoClusters"),
                _ => None,
            };
            let synced = condition(&stored, "Synced");
            let says_why = trouble.map_or(synced["status"] == "True", |reason| synced["reason"] == reason)
                || (source.may_be_refused() && synced["reason"] == "NotOwned");
            let holds = items(&stored["status"]["clusters"]).iter().any(|entry| !entry["heldDeletes"].is_null());
            if !says_why || holds || stored["status"]["observedGeneration"] != stored["metadata"]["generation"] {
                return Err(format!("the status of {name} is {}", stored["status"]));
            }
        }
        MEMBERS.into_iter().try_for_each(|member| {
            let stored = self.s.host.find("MemberCluster", member).unwrap_or_default();
            let sound = condition(&stored, "Ready")["status"] == "True" && stored["status"]["strays"].is_null();
            sound.then_some(()).ok_or_else(|| format!("the status of {member} is {}", stored["status"]))
        })
    }

    /// Everything in the namespace but the bystanders, whether it has fedsync's marks or not.
    fn copies(&self, member: &str) -> BTreeMap<Key, Value> {
        let member = self.s.member(member);
        let all = KINDS.into_iter().flat_map(|kind| member.list(kind).into_iter().map(move |object| (kind, object)));
        let keyed = all.map(|(kind, object)| ((kind, text(&object["metadata"]["name"]).to_owned()), object));
        keyed.filter(|(key, _)| !BYSTANDERS.contains(&key.1.as_str())).collect()
    }

    fn bytes(&self, member: &str, name: &str) -> String {
        let member = self.s.member(member);
        member.request("GET", &member.path("ConfigMap", name), None).text
    }
}

/// The contested object passes from source to source, so nothing is promised of its UID.
fn periods(source: &Source, member: &str) -> impl Iterator<Item = Period> {
    let own = source.objects.iter().filter(|(key, _)| key.1 != CONTESTED);
    own.map(move |(key, (_, since))| (member.to_owned(), key.clone(), *since))
}
