//! Scripts drawn at random, in which anything may overlap with anything.

use rand::{Rng, rngs::SmallRng, seq::IndexedRandom};

use super::{
    actions::{Action, Edit, Foreign, Tampering},
    links::Trouble,
    oracle::Approval,
    specs::{
        CLAIM, CLUSTER_ROLE, CONFIG_MAP, DEPLOYMENT, Flag, HOST, Id, MEMBERS, NAMESPACES, Name, SELECTED, Tenancy,
    },
    timeline::SECOND,
};

/// Few enough that sources often want the same object.
pub const NAMES: [Name; 8] = ["c0", "c1", "c2", "c3", "c4", "c5", "c6", "c7"];
/// A definition has names of its own, since a source may not want an object twice.
pub const DEFINITION_NAMES: [Name; 4] = ["d0", "d1", "d2", "d3"];
pub const GATEWAYS: [&str; 3] = [
    "default backend - 404",
    "404 page not found\n",
    r#"{"kind":"Status","status":"Failure","message":"the server could not find the requested resource","code":404}"#,
];

pub struct Walk(pub SmallRng);

impl Walk {
    /// Sets up some sources, then plays bursts of actions with a pause after each.
    pub fn script(&mut self, bursts: usize) -> Vec<Action> {
        let mut script = vec![Action::NamedTemplate(Some(0)), Action::SelectedTemplates(SELECTED.len())];
        script.extend((0..MEMBERS).map(|member| Action::LabelNamespaces(member, 2)));
        // Fewer sources meet the same faults more often.
        let mut cast: Vec<Id> = Id::SOURCES.into_iter().filter(|_| self.0.random_bool(0.5)).collect();
        if cast.is_empty() {
            cast.push(self.pick(&Id::SOURCES));
        }
        if cast.contains(&Id::One) {
            script.extend([self.creation(Id::Definition), Action::Wait(SECOND)]);
            cast.push(Id::Definition);
        }
        script.extend(cast.iter().filter(|id| **id != Id::Definition).map(|id| self.creation(*id)));
        script.extend([Action::Settle, Action::Backup]);
        for _ in 0..bursts {
            self.burst(&cast, &mut script);
        }
        script
    }

    /// Most of what goes wrong is undone within the burst, or fedsync would soon have nothing to lose.
    fn burst(&mut self, cast: &[Id], script: &mut Vec<Action>) {
        let mut undo = Vec::new();
        for _ in 0..self.0.random_range(1..11) {
            let action = self.action(cast);
            undo.extend(cure(&action).filter(|_| self.0.random_bool(0.85)));
            script.push(action);
            if !undo.is_empty() && self.0.random_bool(0.2) {
                script.extend(self.gap().into_iter().chain([undo.swap_remove(self.0.random_range(0..undo.len()))]));
            }
            script.extend(self.gap());
        }
        if self.0.random_bool(0.15) {
            script.push(Action::Settle);
        }
        while !undo.is_empty() {
            script.push(undo.swap_remove(self.0.random_range(0..undo.len())));
            script.extend(self.gap());
        }
        script.push(match self.0.random_range(0..10) {
            0 => Action::Rest,
            1..5 => Action::Settle,
            _ => Action::Wait(2 * SECOND),
        });
    }

    /// From no time at all, through the life of one request, to some seconds.
    pub fn gap(&mut self) -> Option<Action> {
        let longest = self.pick(&[0, 0, 10, 40, 200, 800, 3000]);
        (longest > 0).then(|| Action::Wait(self.0.random_range(1..longest)))
    }

    pub fn action(&mut self, cast: &[Id]) -> Action {
        let (id, member, server) = (self.pick(cast), self.0.random_range(0..MEMBERS), self.0.random_range(0..=HOST));
        let source = id.min(Id::One);
        match self.0.random_range(0..200) {
            0..36 => Action::Edit(id, (0..self.0.random_range(1..3)).map(|_| self.edit(id)).collect()),
            36..52 => Action::Edit(id, self.slip(id)),
            52..58 => self.creation(id),
            58..66 => Action::Delete(id),
            66..68 => Action::ForceDelete(source),
            68 => Action::StripRecord(source),
            69 => Action::ForgeRecord(source),
            70 => Action::MistypeNested(true),
            71..75 => Action::NamedTemplate(self.pick(&[None, None, Some(1), Some(2)])),
            75..81 => Action::SelectedTemplates(self.0.random_range(0..=SELECTED.len())),
            81..91 => Action::Approve(self.pick(&[Approval::Member, Approval::Source, Approval::Strays])),
            91..95 => Action::LoseMemberCluster(member),
            95..97 => Action::Backup,
            97 => Action::Restore { new_uids: self.0.random() },
            98..106 => Action::Relabel(member),
            106..111 => Action::Drain(member),
            111..115 => Action::Suspend(member),
            115 => Action::Rename(member),
            116..120 => {
                Action::Tenancy(Some(Tenancy { reaches: [true, self.0.random()], allow_adopt: self.0.random() }))
            }
            120..122 => Action::Rebuild(member),
            122..128 => Action::LabelNamespaces(member, self.0.random_range(0..=NAMESPACES.len())),
            128..132 => Action::Quota(member, Some(self.0.random_range(0..6))),
            132..137 => {
                let foreign = self.pick(&[Foreign::Unmarked, Foreign::OtherFederation, Foreign::CopiedMarks]);
                Action::Plant(member, self.pick(&NAMES), foreign)
            }
            137..149 => {
                use Tampering::*;
                let tampering = self.pick(&[Drift, Drift, Delete, Delete, Suspend, Finalizer, Policy("Orphan")]);
                Action::Tamper(member, self.0.random_range(0..16), tampering)
            }
            149..180 => Action::Trouble(server, self.trouble(server)),
            180..190 => Action::ExpireWatches(server),
            190..195 => Action::Kill,
            _ => Action::Start,
        }
    }

    fn trouble(&mut self, server: usize) -> Trouble {
        let resource = self.pick(&["configmaps", "deployments"]);
        match self.0.random_range(0..if server == HOST { 11 } else { 14 }) {
            0..2 => Trouble::Cut,
            2 => Trouble::Hang,
            3 => Trouble::Gateway(self.pick(&GATEWAYS)),
            4..8 => Trouble::Flaky,
            8..10 => Trouble::Lag(self.0.random_range(100..5 * SECOND)),
            10 => Trouble::ForbidWrites("*"),
            11 => Trouble::BrokenGroup(self.pick(&[503, 404])),
            12 => Trouble::ForbidWrites(resource),
            _ => Trouble::Forbid(resource),
        }
    }

    fn creation(&mut self, id: Id) -> Action {
        let mut edits: Vec<_> = (0..self.0.random_range(1..5)).map(|_| self.addition(id)).collect();
        edits.push(self.placement());
        edits.extend((0..self.0.random_range(0..3)).map(|_| self.setting()));
        Action::Edit(id, edits)
    }

    fn edit(&mut self, id: Id) -> Edit {
        let index = self.0.random_range(0..8);
        match self.0.random_range(0..20) {
            0..4 => self.addition(id),
            4..7 => Edit::Remove(index),
            7 => Edit::Clear,
            8..10 => Edit::NewValue(index),
            10..12 => Edit::Rename(index, self.name(id)),
            12 => Edit::Policy(index, self.pick(&["Orphan", "Delete"])),
            13..16 => self.placement(),
            16 => Edit::Toggle(Flag::Suspend),
            _ => self.setting(),
        }
    }

    fn slip(&mut self, id: Id) -> Vec<Edit> {
        let index = self.0.random_range(0..8);
        match self.0.random_range(0..6) {
            0..2 => vec![Edit::Rename(index, self.name(id)), Edit::Spoil(index)],
            2 => vec![Edit::MistypeKind(index)],
            3 => vec![Edit::Toggle(Flag::Broken), Edit::Remove(index)],
            _ => vec![Edit::MistypePlacement],
        }
    }

    fn setting(&mut self) -> Edit {
        use Flag::*;
        let flags =
            [Adopt, Orphan, CreateNamespace, NamespaceSelector, NamedTemplate, SelectedTemplates, Nests, Chained];
        match self.0.random_range(0..5) {
            0 => Edit::DependOn(self.pick(&[None, Some(Id::Base), Some(Id::Web)])),
            _ => Edit::Toggle(self.pick(&flags)),
        }
    }

    fn placement(&mut self) -> Edit {
        match self.0.random_range(0..6) {
            0 => Edit::Everywhere,
            1..4 => Edit::ByLabel,
            _ => Edit::ByName([self.0.random_bool(0.8), self.0.random_bool(0.7)]),
        }
    }

    fn addition(&mut self, id: Id) -> Edit {
        let kind = self.pick(&[CONFIG_MAP, CONFIG_MAP, CONFIG_MAP, CONFIG_MAP, DEPLOYMENT, CLAIM, CLUSTER_ROLE]);
        Edit::Add(kind, self.name(id))
    }

    fn name(&mut self, id: Id) -> Name {
        self.pick(if id == Id::Definition { &DEFINITION_NAMES } else { &NAMES })
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).expect("there is a choice")
    }
}

fn cure(action: &Action) -> Option<Action> {
    Some(match *action {
        Action::Kill => Action::Start,
        Action::Trouble(server, _) => Action::Heal(server),
        Action::Relabel(_) | Action::Drain(_) | Action::Suspend(_) => action.clone(),
        Action::Edit(id, _) if action.is_fault() => Action::Edit(id, vec![Edit::Mend]),
        Action::NamedTemplate(None) => Action::NamedTemplate(Some(0)),
        Action::MistypeNested(_) => Action::MistypeNested(false),
        Action::Tenancy(_) => Action::Tenancy(None),
        Action::Quota(member, _) => Action::Quota(member, None),
        _ => return None,
    })
}
