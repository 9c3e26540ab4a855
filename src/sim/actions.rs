//! All that can happen in a run. A script is a list of these, and each is skipped where it makes no sense.

use super::{
    links::Trouble,
    oracle::Approval,
    shipping::Step,
    specs::{CLUSTER_ROLE, CONFIG_MAP, Config, Flag, Id, MEMBERS, Manifest, Name, Placement, Spec, TYPOS, Tenancy},
    timeline::Time,
};

/// A bare number is a server, unless the variant says otherwise.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Wait(Time),
    /// Waits until fedsync must have caught up, and checks the statuses.
    Settle,
    /// Waits until every backoff is over too, and checks that no deletion is stuck.
    Rest,
    Kill,
    /// Kills fedsync first if it runs.
    Start,

    /// Creates the object if it is not there.
    Edit(Id, Vec<Edit>),
    Delete(Id),
    /// Deletes the source and removes its finalizer, which makes strays.
    ForceDelete(Id),
    /// Some tool replaces the annotations.
    StripRecord(Id),
    /// A tenant names every member in its record.
    ForgeRecord(Id),
    MistypeNested(bool),
    NamedTemplate(Option<u32>),
    /// How many there are.
    SelectedTemplates(usize),
    Approve(Approval),
    LoseMemberCluster(usize),
    Backup,
    /// With `new_uids`, the sources are created anew and have no status, as after Velero.
    Restore {
        new_uids: bool,
    },

    /// Of the source that is shipped in stages.
    Step(Step),

    /// These four toggle. The first is the config file's freeze.
    Schedule,
    Relabel(usize),
    Drain(usize),
    Suspend(usize),
    Rename(usize),
    /// The members move from the config file into an inventory.
    List,
    Tenancy(Option<Tenancy>),
    /// From push to an agent, which is installed if need be, or back.
    Move(usize),
    RestartAgent(usize),

    Rebuild(usize),
    /// How many namespaces have the label.
    LabelNamespaces(usize, usize),
    /// How many ConfigMaps `shop` may hold.
    Quota(usize, Option<usize>),
    /// Somebody else creates a ConfigMap.
    Plant(usize, Name, Foreign),
    /// Does something to the copy with this index.
    Tamper(usize, usize, Tampering),

    Trouble(usize, Trouble),
    Heal(usize),
    ExpireWatches(usize),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Foreign {
    Unmarked,
    OtherFederation,
    /// A controller has copied a copy's marks onto it.
    CopiedMarks,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tampering {
    Drift,
    Delete,
    /// These two toggle.
    Suspend,
    Finalizer,
    Policy(Name),
}

/// A number is the index of a manifest, and wraps around.
#[derive(Debug, Clone, PartialEq)]
pub enum Edit {
    Add(Name, Name),
    Remove(usize),
    Clear,
    NewValue(usize),
    Rename(usize, Name),
    /// Gives it a value that members refuse.
    Spoil(usize),
    MistypeKind(usize),
    Policy(usize, Name),
    Everywhere,
    ByLabel,
    /// By the names that the chosen members have now.
    ByName([bool; MEMBERS]),
    /// A selector's key, or the last name.
    MistypePlacement,
    Toggle(Flag),
    DependOn(Option<Id>),
    /// Corrects every typo and ends a suspension.
    Mend,
}

impl Action {
    /// Whether it is more than time passing, or a person doing the right thing.
    pub fn is_fault(&self) -> bool {
        let is_slip = |edit: &Edit| {
            matches!(edit, Edit::Spoil(_) | Edit::MistypeKind(_) | Edit::MistypePlacement | Edit::Toggle(Flag::Broken))
        };
        match self {
            Self::Edit(_, edits) => edits.iter().any(is_slip),
            Self::Wait(_) | Self::Settle | Self::Rest | Self::Heal(_) | Self::Backup | Self::List => false,
            Self::Step(step) => matches!(step, Step::Lose(..)),
            Self::Delete(_) | Self::Approve(_) => false,
            _ => true,
        }
    }
}

impl Edit {
    pub fn apply(&self, id: Id, spec: &mut Spec, config: &Config) {
        let Spec { placement, resources, depends_on, flags } = spec;
        let count = resources.len();
        let is_taken = |resources: &[Manifest], name| resources.iter().any(|manifest| manifest.name == name);
        match *self {
            Self::Add(kind, name) if !is_taken(resources, name) && may_hold(id, kind) => {
                resources.push(Manifest { kind, ..Manifest::config_map(name) });
            }
            Self::Remove(index) if count > 0 => drop(resources.remove(index % count)),
            Self::Clear => resources.clear(),
            Self::NewValue(index) if count > 0 => {
                let value = &mut resources[index % count].value;
                *value = Some(value.map_or(0, |value| value + 1));
            }
            Self::Rename(index, name) if count > 0 && !is_taken(resources, name) => {
                resources[index % count].name = name
            }
            Self::Spoil(index) if count > 0 => resources[index % count].value = None,
            Self::MistypeKind(index) if count > 0 && id != Id::One => {
                let kind = &mut resources[index % count].kind;
                *kind = TYPOS.into_iter().find(|(right, _)| right == kind).map_or(*kind, |(_, wrong)| wrong);
            }
            Self::Policy(index, policy) if count > 0 && id < Id::One => resources[index % count].policy = Some(policy),
            Self::Everywhere => *placement = Placement::Everywhere,
            Self::ByLabel => *placement = Placement::Label("tier"),
            Self::ByName(chosen) => {
                *placement =
                    Placement::Names((0..MEMBERS).filter(|it| chosen[*it]).map(|it| config.name(it)).collect());
            }
            Self::MistypePlacement => match placement {
                Placement::Names(names) => names.last_mut().into_iter().for_each(|name| *name = "nowhere"),
                _ => *placement = Placement::Label("teir"),
            },
            Self::Toggle(flag) if may_set(id, flag) => *flags = &*flags ^ &[flag].into(),
            Self::DependOn(other) if id != Id::One && other.is_none_or(|other| other < id.min(Id::One)) => {
                *depends_on = other;
            }
            Self::Mend => mend(spec, config),
            _ => {}
        }
    }
}

fn mend(spec: &mut Spec, config: &Config) {
    spec.flags.retain(|flag| !matches!(flag, Flag::Broken | Flag::Suspend));
    for Manifest { kind, value, .. } in &mut spec.resources {
        *kind = TYPOS.into_iter().find(|(_, wrong)| wrong == kind).map_or(*kind, |(right, _)| right);
        value.get_or_insert(0);
    }
    match &mut spec.placement {
        Placement::Everywhere => {}
        Placement::Label(key) => *key = "tier",
        Placement::Names(names) => {
            names.iter_mut().for_each(|name| *name = config.name(usize::from(!name.starts_with('a'))));
            names.dedup();
        }
    }
}

fn may_hold(id: Id, kind: Name) -> bool {
    match id {
        Id::Base | Id::Definition => true,
        Id::Web | Id::Api => kind != CLUSTER_ROLE,
        Id::One => kind == CONFIG_MAP,
    }
}

fn may_set(id: Id, flag: Flag) -> bool {
    match flag {
        Flag::Suspend => id != Id::Definition,
        _ if id == Id::One => false,
        Flag::NamespaceSelector => matches!(id, Id::Base | Id::Definition),
        Flag::NamedTemplate | Flag::SelectedTemplates => id != Id::Definition,
        Flag::Nests | Flag::Chained => id == Id::Definition,
        Flag::Adopt | Flag::Orphan | Flag::CreateNamespace | Flag::Broken => true,
    }
}
