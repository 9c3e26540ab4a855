//! Draws one case: what is there before, and the files that are then applied. Nothing here touches a server.

use std::sync::atomic::{AtomicU16, Ordering};

use fedsync_e2e::*;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::manifests::{Fault, Object, POLICY, Shape, Spec, template};

pub const HUB: &str = "hub";
/// It is suspended while the edits are made.
pub const PAUSED: &str = "paused";
pub const MEMBERS: [&str; 3] = ["a", HUB, PAUSED];
pub const FINALIZER: &str = "example.com/hold";

/// Members are shared between batches, and a node port is taken for the whole cluster.
static NEXT_PORT: AtomicU16 = AtomicU16::new(30000);

/// Something that is done to an object in one member.
#[derive(Debug)]
pub enum Step {
    Apply(Value),
    /// A merge patch, if the object is there.
    Patch(Value, Value),
    /// Deletes it, if it is there, and a finalizer keeps it.
    Terminate(Value),
}

#[derive(Debug, Default)]
pub struct Case {
    pub namespace: String,
    pub edits: Vec<Edit>,
    /// Applied to the host first, and propagated.
    pub first: Vec<Value>,
    /// The next three happen while the daemon is down. These leave the host without any cleaning up.
    pub lost: Vec<Value>,
    pub second: Vec<Value>,
    pub steps: Vec<(&'static str, Step)>,
    /// Copies that those leave unwanted: the daemon has caught up once they are gone or listed.
    pub leftovers: Vec<String>,
    /// How many more ConfigMaps a quota admits in member `a`.
    pub room: Option<usize>,
    /// What `diff` is asked about, in the order in which it is applied.
    pub files: Vec<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Edit {
    Change,
    /// Of a field that cannot be changed.
    ChangeImmutable,
    Add(Occupant),
    Drop,
    /// Of an object that holds data.
    DropClaim,
    /// Of an object that another source is waiting for.
    DropWanted,
    Rename,
    RenameUnderQuota,
    RenameService,
    RefusedRename,
    MisspellKind,
    Place,
    Slip,
    Move,
    /// Two sources each take an object of the other.
    Swap,
    FlipPolicy,
    /// The source was lost, and comes back with fewer objects.
    Restore,
    Templates,
    Definition,
}

/// What has the name of an object that is added.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Occupant {
    Nothing,
    Foreign,
    Terminating,
    OtherFederation,
    Orphan,
    Stray,
    OtherSource,
    Template,
}

/// Each batch has every one of these.
pub const EDITS: [Edit; 26] = [
    Edit::Change,
    Edit::ChangeImmutable,
    Edit::Add(Occupant::Nothing),
    Edit::Add(Occupant::Foreign),
    Edit::Add(Occupant::Terminating),
    Edit::Add(Occupant::OtherFederation),
    Edit::Add(Occupant::Orphan),
    Edit::Add(Occupant::Stray),
    Edit::Add(Occupant::OtherSource),
    Edit::Add(Occupant::Template),
    Edit::Drop,
    Edit::DropClaim,
    Edit::DropWanted,
    Edit::Rename,
    Edit::RefusedRename,
    Edit::MisspellKind,
    Edit::Place,
    Edit::Slip,
    Edit::Move,
    Edit::FlipPolicy,
    Edit::RenameUnderQuota,
    Edit::RenameService,
    Edit::Swap,
    Edit::Restore,
    Edit::Templates,
    Edit::Definition,
];
/// So many of the first may come on top of one another.
const COMBINED: usize = 20;

impl Case {
    /// One line for each thing that is done.
    pub fn story(&self) -> String {
        let manifests =
            |what, manifests: &[Value]| manifests.iter().map(|it| format!("{what}: {it}")).collect::<Vec<_>>();
        let steps = self.steps.iter().map(|(member, step)| match step {
            Step::Apply(object) => format!("in {member}, apply: {object}"),
            Step::Patch(object, patch) => format!("in {member}, patch {}: {patch}", object["metadata"]["name"]),
            Step::Terminate(object) => format!("in {member}, terminate {}", object["metadata"]["name"]),
        });
        let room = self.room.iter().map(|room| format!("in a, a quota with room for {room}"));
        let (first, lost) = (manifests("first", &self.first), manifests("lost", &self.lost));
        let lines =
            [first, lost, manifests("then", &self.second), steps.chain(room).collect(), manifests("file", &self.files)];
        lines.concat().join("\n")
    }
}

struct Draw<'a> {
    rng: StdRng,
    federation: &'a str,
    case: Case,
    names: u32,
    /// The source that is edited: as it is propagated first, and as the files have it.
    old: Spec,
    new: Spec,
    /// The objects that the edit leaves alone so far.
    untouched: Vec<Object>,
}

pub fn draw(seed: u64, index: usize, federation: &str) -> Case {
    let mut rng = StdRng::seed_from_u64(seed * 1000 + index as u64);
    // The ending decides what tenancy allows.
    let ending = ["open", "open", "open", "shut", "near"].choose(&mut rng).expect("there are some");
    let case = Case { namespace: format!("{federation}-{index}-{ending}"), ..Case::default() };
    let empty = Spec { name: "web".into(), cluster_scoped: false, objects: Vec::new(), settings: Value::Null };
    let mut draw = Draw { rng, federation, case, names: 0, old: empty.clone(), new: empty, untouched: Vec::new() };
    draw.fill(EDITS[index % EDITS.len()]);
    draw.case
}

impl Draw<'_> {
    fn fill(&mut self, edit: Edit) {
        let objects = (0..3).map(|_| self.object()).collect();
        self.old = self.spec("web", objects);
        self.old.cluster_scoped = edit != Edit::Definition && self.chance(0.2);
        (self.new, self.untouched) = (self.old.clone(), self.old.objects.clone());
        self.case.edits.push(edit);
        if edit == Edit::Definition {
            return self.definition();
        }
        self.edit(edit);
        let combines = EDITS[..COMBINED].contains(&edit);
        if combines && self.chance(0.5) {
            let another = self.pick(&EDITS[..COMBINED]);
            self.case.edits.push(another);
            self.edit(another);
        }
        if edit != Edit::Templates && self.chance(0.3) {
            let shape = self.pick(&[Shape::ConfigMap, Shape::Deployment]);
            self.replace(Some(shape), |object, _| Some(Object { version: 2, ..object }));
        }
        let earlier = if combines { self.earlier_trouble() } else { None };
        self.case.second.extend(earlier);
        if combines && self.chance(0.1) {
            self.new.settings["suspend"] = json!(true);
        }
        self.mark_copies();
        self.case.first.push(self.old.manifest(&self.case.namespace));
        if edit != Edit::Templates {
            self.case.files.push(self.new.manifest(&self.case.namespace));
        }
    }

    fn edit(&mut self, edit: Edit) {
        let namespace = self.case.namespace.clone();
        match edit {
            Edit::Change => self.replace(None, |object, _| Some(Object { version: 2, ..object })),
            Edit::ChangeImmutable => {
                for shape in [Shape::ImmutableConfigMap, Shape::Claim] {
                    self.replace(Some(shape), |object, _| Some(Object { version: 2, ..object }));
                }
            }
            Edit::Add(occupant) => self.add(occupant),
            Edit::Drop => self.replace(None, |_, _| None),
            Edit::DropClaim => self.replace(Some(Shape::Claim), |_, _| None),
            Edit::DropWanted | Edit::Move => self.replace(None, |object, draw| {
                let own = draw.object();
                let mut taker = draw.other(vec![own]);
                draw.case.first.push(taker.manifest(&namespace));
                taker.objects.push(Object { version: draw.pick(&[1, 2]), policy: draw.policy(), ..object });
                let when = if edit == Edit::Move { &mut draw.case.files } else { &mut draw.case.second };
                when.push(taker.manifest(&namespace));
                None
            }),
            Edit::Swap => self.replace(None, |object, draw| {
                let given = draw.object();
                let mut other = draw.other(vec![given.clone()]);
                other.settings["placement"] = draw.old.settings["placement"].clone();
                draw.case.first.push(other.manifest(&namespace));
                other.objects = vec![object];
                draw.case.files.push(other.manifest(&namespace));
                Some(given)
            }),
            Edit::Rename => self.replace(None, Self::renamed),
            Edit::RenameUnderQuota => {
                self.case.room = Some(self.pick(&[0, 0, 1]));
                self.replace(Some(Shape::ConfigMap), Self::renamed);
                self.replace(None, |_, _| None);
            }
            Edit::RenameService => {
                self.replace(Some(Shape::Service(NEXT_PORT.fetch_add(1, Ordering::Relaxed))), Self::renamed);
                self.replace(None, |_, _| None);
            }
            Edit::RefusedRename => {
                self.replace(None, |object, draw| Self::renamed(Object { fault: Some(Fault::Invalid), ..object }, draw))
            }
            Edit::MisspellKind => {
                self.replace(None, |object, _| Some(Object { fault: Some(Fault::MisspeltKind), ..object }))
            }
            Edit::Place if self.chance(0.2) => self.new.settings["placement"] = json!({"clusters": []}),
            Edit::Place => self.new.settings["placement"] = self.placement(),
            Edit::Slip => self.new.settings["placement"] = self.slip(),
            Edit::FlipPolicy => {
                let orphans = self.old.settings["deletionPolicy"] == "Orphan";
                self.new.settings["deletionPolicy"] = json!(if orphans { "Delete" } else { "Orphan" });
                // The manifest's policy counts although the copy is never told.
                self.replace(None, |object, draw| Some(Object { policy: draw.policy(), ..object }));
                self.new.settings["placement"] = self.placement();
            }
            Edit::Restore => {
                self.case.lost.push(self.old.manifest(&namespace));
                self.case.leftovers.extend(self.old.objects.iter().map(|object| object.name.clone()));
                self.replace(None, |_, _| None);
                if self.chance(0.5) {
                    self.new.settings["placement"] = self.placement();
                }
            }
            Edit::Templates => {
                self.use_templates();
                self.case.files.push(template("t1", &namespace, "v2", "yes"));
                self.case.files.push(template("t2", &namespace, "v1", "no"));
            }
            Edit::Definition => unreachable!("it is no edit of a plain source"),
        }
    }

    /// Edits one object that is not edited yet, or a new one of `shape`.
    fn replace(&mut self, shape: Option<Shape>, edit: impl FnOnce(Object, &mut Self) -> Option<Object>) {
        let object = match shape {
            Some(shape) => {
                let object = Object { shape, ..self.object() };
                self.old.objects.push(object.clone());
                object
            }
            None => self.untouched.pop().expect("there are more objects than edits"),
        };
        self.new.objects.retain(|other| other.name != object.name);
        let edited = edit(object, self);
        self.new.objects.extend(edited);
    }

    fn renamed(object: Object, draw: &mut Self) -> Option<Object> {
        Some(Object { name: draw.name(), ..object })
    }

    fn add(&mut self, occupant: Occupant) {
        let namespace = self.case.namespace.clone();
        let mut object = self.object();
        if occupant == Occupant::Template {
            object.shape = Shape::ConfigMap;
        }
        let version = self.pick(&[1, 2]);
        self.new.objects.push(Object { version, ..object.clone() });
        self.new.settings["adopt"] = json!(self.chance(0.7));
        let metadata = match occupant {
            Occupant::Nothing => return,
            Occupant::Foreign | Occupant::Terminating => json!({"labels": {"tool": "former"}}),
            Occupant::OtherFederation => json!({"labels": {"fedsync.io/federation": "another"}}),
            Occupant::Orphan => {
                let former = format!("{}/{}", self.federation, self.old.owner(&namespace));
                json!({"annotations": {"fedsync.io/orphaned-from": former}})
            }
            Occupant::Stray | Occupant::OtherSource => {
                let owner = self.other(vec![object.clone()]).manifest(&namespace);
                if occupant == Occupant::Stray {
                    self.case.lost.push(owner.clone());
                    self.case.leftovers.push(object.name.clone());
                }
                self.case.first.push(owner);
                return self.mark(&object);
            }
            Occupant::Template => {
                let mut user = self.other(Vec::new());
                user.settings["from"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": object.name}]);
                self.case.first.extend([template(&object.name, &namespace, "v0", "named"), user.manifest(&namespace)]);
                return;
            }
        };
        let manifest = merged(object.manifest(&namespace), json!({"metadata": metadata}));
        for member in MEMBERS {
            if self.chance(0.8) {
                self.case.steps.push((member, Step::Apply(manifest.clone())));
                self.case
                    .steps
                    .extend((occupant == Occupant::Terminating).then(|| (member, Step::Terminate(manifest.clone()))));
            }
        }
        self.mark(&object);
    }

    /// Something that is already wrong or held when the edit comes, and the manifest that brings it about.
    fn earlier_trouble(&mut self) -> Option<Value> {
        let namespace = self.case.namespace.clone();
        let refused = Object { fault: Some(Fault::Invalid), ..self.object() };
        match self.rng.random_range(0..12) {
            // It was missing before, so it holds nothing back.
            0 | 1 => {
                self.old.objects.push(refused.clone());
                self.new.objects.push(refused);
                None
            }
            // A refused rename, which the files take back or keep.
            2 | 3 => {
                let (mut between, former) = (self.old.clone(), self.untouched.pop()?);
                between.objects.retain(|object| object.name != former.name);
                between.objects.push(refused.clone());
                if self.chance(0.6) {
                    self.new.objects.retain(|object| object.name != former.name);
                    let fault = self.pick(&[None, refused.fault]);
                    self.new.objects.push(Object { fault, ..refused });
                }
                Some(between.manifest(&namespace))
            }
            4 => {
                let mut between = self.old.clone();
                between.settings["placement"] = self.slip();
                if self.chance(0.5) {
                    self.new.settings["placement"] = between.settings["placement"].clone();
                }
                Some(between.manifest(&namespace))
            }
            // A deletion that no edit asked for.
            5 | 6 => {
                self.use_templates();
                self.case.leftovers.push("t2".into());
                Some(template("t2", &namespace, "v1", "no"))
            }
            _ => None,
        }
    }

    fn use_templates(&mut self) {
        let namespace = &self.case.namespace;
        self.case.first.extend(["t1", "t2"].map(|name| template(name, namespace, "v1", "yes")));
        let mut from =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"template": "yes"}}});
        if self.old.cluster_scoped {
            from["namespace"] = json!(namespace);
        }
        self.old.settings["from"] = json!([from]);
        self.new.settings["from"] = json!([from]);
    }

    fn definition(&mut self) {
        let (namespace, extra) = (self.case.namespace.clone(), self.object());
        self.case.first.extend(self.old.as_definition(&namespace, &extra, true));
        if self.chance(0.25) {
            let [_, instance] = self.old.as_definition(&namespace, &extra, false);
            self.case.files.push(instance);
        } else {
            let edit = self.pick(&[Edit::Drop, Edit::Rename, Edit::RefusedRename, Edit::Place, Edit::Slip]);
            self.case.edits.extend([Edit::Change, edit]);
            self.edit(Edit::Change);
            self.edit(edit);
            let [definition, _] = self.new.as_definition(&namespace, &extra, true);
            self.case.files.push(definition);
        }
        self.mark_copies();
    }

    fn mark_copies(&mut self) {
        self.old.objects.clone().iter().for_each(|object| self.mark(object));
    }

    /// What somebody may have done to the object in each member.
    fn mark(&mut self, object: &Object) {
        let manifest = object.manifest(&self.case.namespace);
        let is_edited = self.untouched.iter().all(|other| other.name != object.name);
        let annotate =
            |key: &str, value| Step::Patch(manifest.clone(), json!({"metadata": {"annotations": {key: value}}}));
        for member in MEMBERS {
            let step = match self.rng.random_range(0..if is_edited { 12 } else { 40 }) {
                0 | 1 => annotate("fedsync.io/suspend", "true"),
                2 => Step::Terminate(manifest.clone()),
                3 => annotate(POLICY, "Orphan"),
                4 => annotate(POLICY, "Delete"),
                _ => continue,
            };
            self.case.steps.push((member, step));
        }
    }

    /// Another source, mostly where the edited one is.
    fn other(&mut self, objects: Vec<Object>) -> Spec {
        let name = self.name();
        let mut spec = self.spec(&name, objects);
        if self.chance(0.8) {
            spec.settings["placement"] = self.old.settings["placement"].clone();
        }
        spec
    }

    fn spec(&mut self, name: &str, objects: Vec<Object>) -> Spec {
        let policy = self.pick(&["Delete", "Delete", "Delete", "Orphan"]);
        let settings = json!({"placement": self.placement(), "deletionPolicy": policy, "adopt": self.chance(0.2)});
        Spec { name: name.into(), cluster_scoped: false, objects, settings }
    }

    fn object(&mut self) -> Object {
        let shapes = [Shape::ConfigMap, Shape::ConfigMap, Shape::ImmutableConfigMap, Shape::Deployment, Shape::Claim];
        let (shape, policy, recreate) = (self.pick(&shapes), self.policy(), self.chance(0.6));
        Object { name: self.name(), shape, version: 1, policy, recreate, fault: None }
    }

    fn policy(&mut self) -> Option<&'static str> {
        self.pick(&[None, None, None, None, Some("Delete"), Some("Orphan")])
    }

    fn placement(&mut self) -> Value {
        let tier = json!({"clusterSelector": {"matchLabels": {"tier": "prod"}}});
        let named = |names: &[&str]| json!({"clusters": names});
        self.pick(&[tier.clone(), tier, named(&["a"]), named(&["a", HUB]), named(&["a", PAUSED]), named(&[HUB])])
    }

    fn slip(&mut self) -> Value {
        let selector = json!({"clusterSelector": {"matchLabels": {"teir": "prod"}}});
        self.pick(&[selector, json!({"clusters": ["aa"]}), json!({"clusters": ["aa", HUB]})])
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("o{}", self.names)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).expect("there are choices").clone()
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }
}
