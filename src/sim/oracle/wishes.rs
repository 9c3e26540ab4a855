//! What a source wants of a member, worked out from the manual and not by fedsync's code.

use crate::sim::{
    server::Key,
    specs::{CLAIM, CLUSTER_ROLE, Config, Flag, Id, MEMBERS, Manifest, NAMESPACES, Placement, SELECTED, Spec},
    timeline::{History, Time, Timeline, Version},
};

/// What fedsync may be assumed to know. It has seen all that was stored before these times, and perhaps more.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub host: Time,
    pub member: Time,
    /// It has seen nothing later.
    pub until: Time,
}

impl Window {
    pub fn since(time: Time) -> Self {
        Self { host: time, member: time, until: Time::MAX }
    }

    pub fn now() -> Self {
        Self::since(Time::MAX)
    }
}

/// One version of each input. Each comes by its own watch, so they need never have been current together.
#[derive(Debug, Clone, Copy)]
pub struct View<'a> {
    pub id: Id,
    pub member: usize,
    pub source: Option<&'a Version>,
    pub config: &'a Config,
    /// When the newest of the inputs, other than the source, was made.
    pub inputs_made: Time,
    definition: Option<&'a Version>,
    nested_is_mistyped: bool,
    named: Option<u32>,
    selected: usize,
    labelled: usize,
    /// A listed member's drain comes by another watch than its entry, so it may be that of another `config`.
    has_other_drain: bool,
}

#[derive(Debug, PartialEq)]
pub enum Wish {
    Absent,
    Deleting,
    /// A template or the definition is missing or broken.
    Unknown,
    /// The member is not chosen.
    Elsewhere,
    /// `complete` is false if the render fails in the member.
    Objects {
        objects: Vec<(Key, Option<u32>)>,
        complete: bool,
    },
}

impl Wish {
    pub fn objects(&self) -> &[(Key, Option<u32>)] {
        match self {
            Self::Objects { objects, .. } => objects,
            _ => &[],
        }
    }

    pub fn wants(&self, key: &Key) -> bool {
        self.objects().iter().any(|(wanted, _)| wanted == key)
    }
}

/// Every view of one source and member that the window allows, the newest first.
pub fn views(timeline: &Timeline, id: Id, member: usize, window: Window) -> impl Iterator<Item = View<'_>> + Clone {
    let Window { host, until, .. } = window;
    let sources = timeline.of(id).during(host, until);
    let definitions = if_used(timeline.of(Id::Definition), id == Id::One, host, until);
    // Versions of an input that no spec reads would only multiply the views.
    let uses = |flag| {
        let specs = if id == Id::One { definitions } else { sources };
        specs.iter().filter_map(|(_, version)| version.as_ref()).any(|version| version.spec.has(flag))
    };
    let configs = timeline.config.during(host, until);
    let nested = if_used(&timeline.nested_is_mistyped, uses(Flag::Nests), host, until);
    let named = if_used(&timeline.named, uses(Flag::NamedTemplate), host, until);
    let selected = if_used(&timeline.selected, uses(Flag::SelectedTemplates), host, until);
    let labelled = if_used(&timeline.labelled[member], uses(Flag::NamespaceSelector), window.member, until);
    let sizes = [sources.len(), configs.len(), definitions.len(), nested.len(), named.len(), selected.len()];
    let drain = |(_, config): &(Time, Config)| config.members[member].drain;
    let drains = 1 + usize::from(configs.iter().any(|it| it.1.is_listed && drain(it) != drain(&configs[0])));
    (0..sizes.iter().product::<usize>() * labelled.len() * drains).map(move |number| {
        let mut picker = Picker { number, made: 0 };
        let source = picker.pick(sources).as_ref();
        picker.made = 0;
        View {
            id,
            member,
            source,
            config: picker.pick(configs),
            definition: picker.pick(definitions).as_ref(),
            nested_is_mistyped: *picker.pick(nested),
            named: *picker.pick(named),
            selected: *picker.pick(selected),
            labelled: *picker.pick(labelled),
            inputs_made: picker.made,
            has_other_drain: picker.number == 1,
        }
    })
}

pub fn view_now(timeline: &Timeline, id: Id, member: usize) -> View<'_> {
    views(timeline, id, member, Window::now()).next().expect("everything has a version")
}

fn if_used<T: PartialEq>(history: &History<T>, used: bool, from: Time, to: Time) -> &[(Time, T)] {
    if used { history.during(from, to) } else { &history.during(0, 0)[..1] }
}

/// Reads a number as one digit for each input.
struct Picker {
    number: usize,
    made: Time,
}

impl Picker {
    fn pick<'a, T>(&mut self, versions: &'a [(Time, T)]) -> &'a T {
        let (made, version) = &versions[versions.len() - 1 - self.number % versions.len()];
        self.number /= versions.len();
        self.made = self.made.max(*made);
        version
    }
}

impl<'a> View<'a> {
    pub fn with_source(mut self, source: Option<&'a Version>) -> Self {
        self.source = source;
        self
    }

    /// Where `adopt`, `deletionPolicy` and `dependsOn` stand.
    pub fn settings(&self) -> Option<&'a Spec> {
        let holder = if self.id == Id::One { self.definition } else { self.source };
        holder.map(|version| &*version.spec)
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.settings().is_some_and(|settings| settings.has(flag))
    }

    pub fn is_suspended(&self) -> bool {
        self.has(Flag::Suspend) || self.source.is_some_and(|source| source.spec.has(Flag::Suspend))
    }

    pub fn may_reach(&self) -> bool {
        self.id == Id::Base || self.config.tenancy.is_none_or(|tenancy| tenancy.reaches[self.member])
    }

    pub fn may_adopt(&self) -> bool {
        self.may_reach() && (self.id == Id::Base || self.config.tenancy.is_none_or(|tenancy| tenancy.allow_adopt))
    }

    pub fn placements(&self) -> impl Iterator<Item = &'a Placement> {
        [self.source, self.definition].into_iter().flatten().map(|version| &version.spec.placement)
    }

    pub fn is_chosen(&self) -> bool {
        self.placements().all(|placement| matches(placement, self.config, self.member))
            && self.may_reach()
            && self.config.members[self.member].drain == self.has_other_drain
    }

    /// A member whose entry has vanished may have left, or may have had other labels when it was last seen.
    pub fn may_choose_none(&self, timeline: &Timeline) -> bool {
        !(0..MEMBERS).any(|member| !timeline.vanished[member].now() && View { member, ..*self }.is_chosen())
    }

    pub fn wish(&self) -> Wish {
        let Some(source) = self.source else { return Wish::Absent };
        if source.deleting {
            return Wish::Deleting;
        }
        let Some(settings) = self.settings() else { return Wish::Unknown };
        if (self.id == Id::One && self.has(Flag::Broken)) || (self.has(Flag::NamedTemplate) && self.named.is_none()) {
            return Wish::Unknown;
        }
        if !self.is_chosen() {
            return Wish::Elsewhere;
        }
        let mut manifests = source.spec.resources.clone();
        if self.id == Id::One {
            manifests.extend(settings.resources.iter().cloned());
        }
        if self.has(Flag::NamedTemplate) {
            manifests.push(Manifest { value: self.named, ..Manifest::config_map("named") });
        }
        let further = [
            (Flag::SelectedTemplates, &SELECTED[..self.selected]),
            (Flag::Chained, &["first", "second"]),
            (Flag::Nests, &["part"]),
        ];
        let names = further.into_iter().filter(|(flag, _)| self.has(*flag)).flat_map(|(_, names)| names);
        manifests.extend(names.copied().map(Manifest::config_map));
        let mut objects = Vec::new();
        for Manifest { kind, name, value, .. } in manifests {
            let namespaces = match kind {
                _ if kind.eq_ignore_ascii_case(CLUSTER_ROLE) => &[""],
                _ if self.has(Flag::NamespaceSelector) => &NAMESPACES[..self.labelled],
                _ => &["shop"],
            };
            objects.extend(namespaces.iter().map(|namespace| (Key::new(kind, *namespace, name), value)));
        }
        let fails = self.has(Flag::Broken) || (self.has(Flag::Nests) && self.nested_is_mistyped);
        Wish::Objects { complete: !fails || objects.is_empty(), objects }
    }

    /// Whether a copy with the annotation `own` is orphaned; `None` if the settings are gone, and it cannot be told.
    pub fn orphans(&self, key: &Key, own: Option<&str>) -> Option<bool> {
        // Only the manifests of a cluster-scoped source without a namespaceSelector name their namespace.
        let elsewhere =
            self.id == Id::Base && !self.has(Flag::NamespaceSelector) && !["shop", ""].contains(&&*key.namespace);
        let spares =
            |it: &Manifest| !elsewhere && key.kind == it.kind && key.name == it.name && it.policy == Some("Orphan");
        if self.source.is_some_and(|source| source.spec.resources.iter().any(spares)) {
            return Some(true);
        }
        copy_says_orphan(key, own).or_else(|| Some(self.settings()?.has(Flag::Orphan)))
    }
}

/// What a copy's annotation or its kind says, if either does.
pub fn copy_says_orphan(key: &Key, own: Option<&str>) -> Option<bool> {
    own.map(|own| own != "Delete").or((key.kind == CLAIM).then_some(true))
}

pub fn matches(placement: &Placement, config: &Config, member: usize) -> bool {
    match placement {
        Placement::Everywhere => true,
        Placement::Names(names) => names.contains(&config.name(member)),
        Placement::Label(key) => *key == "tier" && !config.members[member].dev,
    }
}

pub fn unknown_names<'a>(placement: &'a Placement, config: &'a Config) -> impl Iterator<Item = &'a str> {
    let names = if let Placement::Names(names) = placement { &names[..] } else { &[] };
    names.iter().copied().filter(|name| (0..MEMBERS).all(|member| config.name(member) != *name))
}
