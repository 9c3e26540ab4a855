//! Makes random edits and slips, and remembers what the members should hold as a result.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::*;
use rand::{Rng, seq::IteratorRandom};

use super::{MEMBERS, story::Story};
use crate::{Scenario, Value, eventually, json};

pub const KINDS: [&str; 3] = ["ConfigMap", "Secret", "Role"];
/// ConfigMaps that exist before fedsync starts. Some sources ask for the first.
pub const BYSTANDERS: [&str; 2] = ["bystander", "unmentioned"];
/// A ConfigMap that several sources ask for at once.
pub const CONTESTED: &str = "contested";
const MOST: usize = 6;

/// Kind and name.
pub type Key = (&'static str, String);

pub struct Sources<'a> {
    s: &'a Scenario,
    story: &'a Story,
    pub all: BTreeMap<String, Source>,
    /// The members whose label a [`Placement::Zone`] selects.
    zone: BTreeSet<&'static str>,
    /// Counts edits and slips.
    clock: usize,
}

/// What a source's author means. With a slip, the host has something else.
#[derive(Debug, Default)]
pub struct Source {
    pub placement: Placement,
    /// Each object's value, and the edit since which the source has wanted it with this placement.
    pub objects: BTreeMap<Key, (usize, usize)>,
    pub slip: Option<Slip>,
}

#[derive(Debug, Default, PartialEq)]
pub enum Placement {
    #[default]
    Zone,
    Named(Vec<&'static str>),
}

/// The number makes each mistyped word a new one.
#[derive(Debug)]
pub enum Slip {
    /// The object gets another name, and a label that every member refuses.
    Rename(Key, usize),
    Kind(Key),
    Selector(usize),
    ClusterName(&'static str, usize),
}

impl<'a> Sources<'a> {
    pub fn new(s: &'a Scenario, story: &'a Story) -> Self {
        let mut sources = Self { s, story, all: BTreeMap::new(), zone: BTreeSet::new(), clock: 0 };
        MEMBERS.into_iter().for_each(|member| sources.relabel(member));
        sources
    }

    /// Creates, changes or deletes a source. A change also corrects its slip.
    pub fn edit(&mut self, rng: &mut impl Rng) {
        self.clock += 1;
        let now = self.clock;
        // A slip must last long enough to meet some faults.
        let any = rng.random_bool(0.3);
        let candidates = self.all.iter().filter(|(_, source)| any || source.slip.is_none());
        let existing = candidates.choose(rng).map(|(name, _)| name.clone());
        let existing = existing.filter(|_| self.all.len() >= MOST || rng.random_bool(0.7));
        if let Some(name) = existing.as_ref().filter(|_| rng.random_bool(0.15)) {
            return self.delete(name);
        }
        let name = existing.unwrap_or_else(|| format!("source-{now}"));
        let source = self.all.entry(name.clone()).or_default();
        source.slip = None;
        if source.objects.is_empty() || rng.random_bool(0.15) {
            source.placement = match rng.random_bool(0.4) {
                true => Placement::Zone,
                false => Placement::Named(MEMBERS.into_iter().filter(|_| rng.random_bool(0.8)).collect()),
            };
            source.objects.values_mut().for_each(|(_, since)| *since = now);
        }
        for _ in 0..3 {
            let key = match rng.random_range(0..24) {
                0 => ("ConfigMap", BYSTANDERS[0].into()),
                1..=2 => ("ConfigMap", CONTESTED.into()),
                // Rare, so that often only one source's record says that there are any.
                3..=4 => ("Role", name.clone()),
                n => (if n % 3 == 0 { "Secret" } else { "ConfigMap" }, format!("{name}-{}", n % 4)),
            };
            if rng.random_bool(0.25) {
                source.objects.remove(&key);
            } else {
                source.objects.entry(key).or_insert((now, now)).0 = now;
            }
        }
        self.apply(&name);
    }

    /// Makes a slip in a source that has none. False if there is no such source.
    pub fn slip(&mut self, rng: &mut impl Rng) -> bool {
        self.clock += 1;
        let sound = self.all.iter_mut().filter(|(_, source)| source.slip.is_none());
        let Some((name, source)) = sound.choose(rng) else { return false };
        let own = source.objects.keys().filter(|key| key.1.starts_with(name.as_str())).choose(rng).cloned();
        let named = match &source.placement {
            Placement::Named(members) => members.iter().choose(rng).copied(),
            Placement::Zone => None,
        };
        source.slip = Some(match (rng.random_range(0..5), own, named) {
            (0..=1, Some(key), _) => Slip::Rename(key, self.clock),
            (2, Some(key), _) => Slip::Kind(key),
            (3, _, Some(member)) => Slip::ClusterName(member, self.clock),
            _ => Slip::Selector(self.clock),
        });
        let name = name.clone();
        self.apply(&name);
        true
    }

    /// Corrects about half of the slips. The others are meant from now on, and wait for approval.
    pub fn correct_some(&mut self, rng: &mut impl Rng) {
        let slipped = self.all.iter().filter(|(_, source)| source.slip.is_some() && rng.random_bool(0.5));
        for name in slipped.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.all.entry(name.clone()).and_modify(|source| source.slip = None);
            self.apply(&name);
        }
    }

    /// Moves a member into the zone, or out of it.
    pub fn relabel(&mut self, member: &'static str) {
        let zone = if self.zone.insert(member) { "in" } else { "out" };
        self.zone.retain(|other| *other != member || zone == "in");
        self.story.tell(format!("{member} is labelled zone={zone}"));
        self.s.configure_member(member, json!({"labels": {"zone": zone}}));
    }

    pub fn delete_one(&mut self, rng: &mut impl Rng) {
        self.all.keys().choose(rng).cloned().iter().for_each(|name| self.delete(name));
    }

    pub fn delete_all(&mut self) {
        self.all.keys().cloned().collect::<Vec<_>>().iter().for_each(|name| self.delete(name));
    }

    /// Whether the source is meant to be in the member.
    pub fn places(&self, source: &Source, member: &str) -> bool {
        match &source.placement {
            Placement::Zone => self.zone.contains(member),
            Placement::Named(members) => members.contains(&member),
        }
    }

    /// Whether the source as the host has it, slip and all, asks for this copy.
    pub fn asks_for(&self, source: &Source, member: &str, key: &Key) -> bool {
        self.places(source, member) && source.objects.contains_key(key) && !source.slip_drops(member, key)
    }

    fn delete(&mut self, name: &str) {
        self.story.tell(format!("{name} is deleted"));
        self.all.remove(name);
        // Without a precondition, the server overlooks a finalizer that is added while it deletes
        // (kubernetes/kubernetes#77988), and the copies become strays.
        let path = self.s.host.path("FederatedResource", name);
        eventually("the source's deletion to be taken", || {
            let version = &self.s.host.get("FederatedResource", name)["metadata"]["resourceVersion"];
            let options = json!({"propagationPolicy": "Background", "preconditions": {"resourceVersion": version}});
            self.s.host.request("DELETE", &path, Some(&options)).is_ok()
        });
    }

    fn apply(&self, name: &str) {
        let source = &self.all[name];
        let resources: Vec<Value> = source.objects.keys().map(|key| source.manifest(key)).collect();
        let placement = match (&source.slip, &source.placement) {
            (Some(Slip::Selector(n)), _) => json!({"clusterSelector": {"matchLabels": {format!("zone{n}"): "in"}}}),
            (Some(Slip::ClusterName(wrong, n)), Placement::Named(members)) => {
                let typed = |member: &&str| if member == wrong { format!("{member}{n}") } else { member.to_string() };
                json!({"clusters": members.iter().map(typed).collect::<Vec<_>>()})
            }
            (_, Placement::Named(members)) => json!({"clusters": members}),
            (_, Placement::Zone) => json!({"clusterSelector": {"matchLabels": {"zone": "in"}}}),
        };
        self.story.tell(format!("{name} becomes {source:?}"));
        self.s.federate(name, json!({"resources": resources, "placement": placement}));
    }
}

impl Source {
    /// Encoded, so that it suits a Secret too.
    pub fn data(&self, key: &Key) -> Value {
        let (value, since) = self.objects[key];
        json!({"value": BASE64_STANDARD.encode(value.to_string()), "since": BASE64_STANDARD.encode(since.to_string())})
    }

    /// Whether the slip, taken at its word, would cost this copy.
    pub fn slip_drops(&self, member: &str, key: &Key) -> bool {
        match &self.slip {
            None => false,
            Some(Slip::Rename(lost, _) | Slip::Kind(lost)) => lost == key,
            Some(Slip::Selector(_)) => true,
            Some(Slip::ClusterName(lost, _)) => *lost == member,
        }
    }

    /// Whether it wants an object that may belong to another.
    pub fn may_be_refused(&self) -> bool {
        self.objects.keys().any(|key| key.1 == CONTESTED || key.1 == BYSTANDERS[0])
    }

    fn manifest(&self, key: &Key) -> Value {
        let mut manifest = json!({"apiVersion": "v1", "kind": key.0, "metadata": {"name": key.1}});
        if key.0 == "Role" {
            manifest["apiVersion"] = json!("rbac.authorization.k8s.io/v1");
            manifest["metadata"]["annotations"] = self.data(key);
        } else {
            manifest["data"] = self.data(key);
        }
        match &self.slip {
            Some(Slip::Rename(renamed, n)) if renamed == key => {
                manifest["metadata"]["name"] = json!(format!("{}-v{n}", key.1));
                manifest["metadata"]["labels"] = json!({"note": "not a label"});
            }
            Some(Slip::Kind(mistyped)) if mistyped == key => manifest["kind"] = json!(format!("{}s", key.0)),
            _ => {}
        }
        manifest
    }
}

/// What [`Source::data`] became in a copy.
pub fn data_of(copy: &Value) -> Value {
    let annotations = &copy["metadata"]["annotations"];
    copy.get("data").cloned().unwrap_or_else(|| json!({"value": annotations["value"], "since": annotations["since"]}))
}

impl Slip {
    /// What the source's status says of it.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Rename(..) => "Invalid",
            Self::Kind(_) => "KindNotServed",
            Self::Selector(_) => "NoClusters",
            Self::ClusterName(..) => "UnknownCluster",
        }
    }
}
