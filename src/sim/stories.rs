//! Short scripts that each aim at one rule, which a random walk would take many seeds to hit.

use super::{
    actions::{
        Action::{self, *},
        Edit::{self as E, *},
        Foreign, Tampering,
    },
    links::Trouble as T,
    oracle::Approval,
    specs::{self, CLAIM, CLUSTER_ROLE, CONFIG_MAP, DEPLOYMENT, Flag, HOST, Id},
    timeline::SECOND,
    walk::{DEFINITION_NAMES, GATEWAYS, NAMES},
};

/// What a seed varies in a story.
#[derive(Clone, Copy)]
pub struct Cast {
    /// A plain source.
    pub id: Id,
    pub member: usize,
    pub variant: usize,
}

pub type Story = fn(Cast) -> Vec<Action>;

/// The first ones follow `Safeguard::ALL`, so that a run without a guard finds its story at once.
pub const STORIES: &[(&str, Story)] = &[
    ("a foreign object is in the way", |Cast { id, member, variant }| {
        let foreign = [Foreign::Unmarked, Foreign::CopiedMarks, Foreign::OtherFederation][variant % 3];
        vec![create(id, 1, []), Settle, Plant(member, "c1", foreign), create(id, 2, []), Settle]
    }),
    ("a copy is replaced while the watch lags", |Cast { id, member, .. }| {
        let mut script = vec![create(id, 1, []), Settle, Trouble(member, T::Lag(3 * SECOND))];
        script.extend([
            Tamper(member, 0, Tampering::Delete),
            Plant(member, "c0", Foreign::Unmarked),
            Delete(id),
            Wait(5 * SECOND),
        ]);
        script
    }),
    ("a copy is suspended", |Cast { id, member, .. }| {
        let suspend = Tamper(member, 0, Tampering::Suspend);
        vec![create(id, 1, []), Settle, suspend, edit(id, [NewValue(0)]), Settle, Delete(id), Settle]
    }),
    ("a source with data is deleted", |Cast { id, .. }| {
        vec![create(id, 1, [Add(CLAIM, "c7"), Policy(0, "Orphan")]), Settle, Delete(id), Settle]
    }),
    ("an edit does not render", |Cast { id, .. }| {
        vec![create(id, 2, []), Settle, edit(id, [Toggle(Flag::Broken), Remove(0)]), Settle]
    }),
    ("a member is relabelled during an outage", |Cast { id, member, .. }| {
        let mut script = vec![create(id, 3, [ByLabel]), Settle, Trouble(member, T::Cut), Relabel(member)];
        script.extend([Wait(SECOND), Start, Wait(SECOND), touch(id), Wait(4 * SECOND), Heal(member), Wait(9 * SECOND)]);
        script
    }),
    ("a member is relabelled", |Cast { id, member, .. }| {
        vec![create(id, 3, [ByLabel]), Settle, Relabel(member), Settle, Start, Settle]
    }),
    ("the host is restored", |Cast { id, variant, .. }| {
        let restore = Restore { new_uids: variant % 2 == 1 };
        vec![create(id, 1, []), Settle, Backup, create(id, 2, []), Settle, Kill, restore, Start, Wait(5 * SECOND)]
    }),
    ("a stray is pruned, and its source's name is used again", |Cast { id, member, .. }| {
        let mut script = vec![create(id, 1, []), Settle, ForceDelete(id), Settle, Approve(Approval::Strays), Settle];
        script.extend([
            Trouble(member, T::Cut),
            Wait(SECOND),
            create(id, 1, [ByName([member != 0, member != 1])]),
            Rest,
        ]);
        script
    }),
    ("a rename is refused", |Cast { id, .. }| {
        vec![edit(id, [Add(DEPLOYMENT, "c0")]), Settle, edit(id, [E::Rename(0, "c1"), Spoil(0)]), Settle, Start, Settle]
    }),
    ("a placement is mistyped", |Cast { id, variant, .. }| {
        let placement = if variant % 2 == 0 { ByLabel } else { ByName([true, true]) };
        vec![create(id, 2, [placement]), Settle, edit(id, [MistypePlacement]), Settle, Start, Settle]
    }),
    ("another source wants a held copy", |Cast { member, .. }| {
        let (owner, heir) = (create(Id::Web, 3, [ByLabel]), create(Id::Api, 3, []));
        vec![owner, Settle, heir, Settle, Relabel(member), Settle]
    }),
    ("a tenant wants an administrator's data", |_| {
        let tenancy = Tenancy(Some(specs::Tenancy { reaches: [true; 2], allow_adopt: false }));
        let (owner, heir) =
            (edit(Id::Base, [Add(CLAIM, "c0")]), edit(Id::Web, [Add(CLAIM, "c0"), Policy(0, "Delete")]));
        vec![tenancy, Wait(SECOND), owner, Settle, heir, Settle, Delete(Id::Base), Settle, Delete(Id::Web), Settle]
    }),
    ("an approved hold comes again", |Cast { id, member, .. }| {
        let both = [Suspend(member), Drain(member)];
        let mut script = vec![create(id, 3, []), Settle];
        script.extend(both.iter().cloned().chain([Settle, Approve(Approval::Member), Settle]));
        script.extend(both.into_iter().rev().chain([Settle, Drain(member), Settle]));
        script
    }),
    ("the host refuses the record", |Cast { id, .. }| {
        vec![
            create(Id::Api, 1, []),
            Settle,
            Trouble(HOST, T::ForbidWrites("*")),
            edit(id, [Add(CONFIG_MAP, "c7")]),
            Wait(3 * SECOND),
        ]
    }),
    ("a kind cannot be listed", |Cast { id, member, .. }| {
        let forbid = Trouble(member, T::Forbid("configmaps"));
        vec![create(id, 1, []), Settle, Kill, forbid, Delete(id), Start, Wait(5 * SECOND)]
    }),
    ("a dependency is deleted while the definition has a typo", |_| {
        let mut script = vec![edit(Id::Base, [Add(DEPLOYMENT, "c7")]), define([DependOn(Some(Id::Base))])];
        script.extend([Wait(SECOND), create(Id::One, 1, []), Settle, edit(Id::Definition, [Toggle(Flag::Broken)])]);
        script.extend([Wait(SECOND), Start, Wait(SECOND), Delete(Id::Base), Settle]);
        script
    }),
    ("one group answers 404", |Cast { id, member, .. }| {
        let gateway = Trouble(member, T::BrokenGroup(404));
        vec![edit(id, [Add(DEPLOYMENT, "c0")]), Settle, Kill, gateway, Delete(id), Start, Wait(5 * SECOND)]
    }),
    ("a gateway answers 404", |Cast { id, member, variant }| {
        let gateway = Trouble(member, T::Gateway(GATEWAYS[(variant + 1) % 3]));
        vec![edit(id, [Add(DEPLOYMENT, "c0")]), Settle, gateway, Wait(SECOND), Delete(id), Rest]
    }),
    ("a selector shrinks while a template is missing", |Cast { id, .. }| {
        let source = edit(id, [Toggle(Flag::NamedTemplate), Toggle(Flag::SelectedTemplates)]);
        let mut script = vec![NamedTemplate(Some(0)), SelectedTemplates(4), source, Settle, NamedTemplate(None)];
        script.extend([Wait(SECOND), SelectedTemplates(0), Settle, touch(id), Settle, NamedTemplate(Some(0)), Settle]);
        script
    }),
    ("a kind is mistyped where no namespace is chosen", |_| {
        let source = edit(Id::Base, [Add(CLUSTER_ROLE, "c0"), Toggle(Flag::NamespaceSelector)]);
        vec![source, Settle, edit(Id::Base, [MistypeKind(0)]), Settle]
    }),
    ("a nested definition is mistyped", |_| {
        let mut script = vec![define([Toggle(Flag::Nests)]), Wait(SECOND), create(Id::One, 1, []), Settle];
        script.extend([MistypeNested(true), Settle, Start, Settle]);
        script
    }),
    ("a MemberCluster and a source go while fedsync is down", |Cast { id, member, .. }| {
        let source = create(id, 1, [Add(DEPLOYMENT, "c7")]);
        vec![source, Settle, Kill, edit(id, [Clear]), LoseMemberCluster(member), Delete(id), Start, Settle]
    }),
    ("the last namespace loses its label", |Cast { member, .. }| {
        let definition = define([Clear, Toggle(Flag::NamespaceSelector), Toggle(Flag::Chained)]);
        let mut script = vec![LabelNamespaces(member, 1), definition, Wait(SECOND), create(Id::One, 0, []), Settle];
        script.extend([LabelNamespaces(member, 0), Settle]);
        script
    }),
    ("another source's group is broken", |Cast { member, .. }| {
        let mut script = vec![create(Id::Web, 1, []), edit(Id::Api, [Add(DEPLOYMENT, "c0")]), Settle];
        script.extend([Trouble(member, T::BrokenGroup(503)), Start, Wait(SECOND), Delete(Id::Web), Rest]);
        script
    }),
    ("a tenant forges its record", |_| {
        let tenancy = Tenancy(Some(specs::Tenancy { reaches: [true, false], allow_adopt: false }));
        let tenant = edit(Id::Web, [Add(CONFIG_MAP, "c7"), DependOn(Some(Id::Base))]);
        let mut script = vec![tenancy, Wait(SECOND), create(Id::Base, 1, [ByName([false, true])]), tenant, Settle];
        script.extend([edit(Id::Web, [Toggle(Flag::Suspend)]), ForgeRecord(Id::Web), Settle, Delete(Id::Base), Rest]);
        script
    }),
    ("a rename needs the room that the old copy takes", |Cast { id, member, .. }| {
        vec![create(id, 1, []), Settle, Quota(member, Some(1)), edit(id, [E::Rename(0, "c1")]), Rest]
    }),
    ("an edit drops many copies", |Cast { id, member, .. }| {
        let outage = [Trouble(member, T::Cut), edit(id, [Clear]), Wait(SECOND), Start, Wait(SECOND), Heal(member)];
        [create(id, 4, []), Settle].into_iter().chain(outage).collect()
    }),
    ("a member is renamed", |Cast { id, member, .. }| {
        vec![create(id, 1, [ByName([true, true])]), Settle, Action::Rename(member), Settle, Start, Settle]
    }),
    ("another source wants a copy that is newer than the host", |_| {
        let mut script = vec![create(Id::Web, 1, []), Settle, Backup, create(Id::Web, 2, []), Settle, Kill];
        script.extend([Restore { new_uids: false }, edit(Id::Api, [Add(CONFIG_MAP, "c1")]), Start, Wait(5 * SECOND)]);
        script
    }),
    ("a copy is deleted while its kind cannot be watched", |Cast { id, member, .. }| {
        let forbid = Trouble(member, T::Forbid("configmaps"));
        vec![create(id, 1, []), Settle, forbid, Tamper(member, 0, Tampering::Delete), Rest]
    }),
    ("a restore undoes a deletion while fedsync runs", |Cast { id, .. }| {
        vec![create(id, 1, []), Settle, Backup, Delete(id), Restore { new_uids: false }]
    }),
    ("a restored source is edited up to a generation that it had", |Cast { id, .. }| {
        let mut script = vec![create(id, 1, []), Settle, Backup, create(id, 2, []), Settle];
        script.extend([Restore { new_uids: false }, edit(id, [NewValue(0)])]);
        script
    }),
    ("two sources are in each other's way", |_| {
        let both = [create(Id::Web, 1, []), edit(Id::Api, [Add(CONFIG_MAP, "c1")]), Settle];
        both.into_iter().chain([create(Id::Web, 2, []), create(Id::Api, 1, []), Settle]).collect()
    }),
    ("two sources want a foreign object", |Cast { member, .. }| {
        vec![Plant(member, "c0", Foreign::Unmarked), create(Id::Base, 1, []), create(Id::Web, 1, [])]
    }),
    ("an instance leaves a member whose MemberCluster is lost", |Cast { member, .. }| {
        let mut script = vec![define([Add(CLUSTER_ROLE, "d1")]), Wait(SECOND), create(Id::One, 3, []), Settle, Kill];
        script.extend([edit(Id::Definition, [Remove(1)]), LoseMemberCluster(member), Drain(member), Start, Settle]);
        script.extend([Drain(member), Start, Settle]);
        script
    }),
    ("a deletion waits for a dependent in one member", |Cast { member, .. }| {
        let mut script =
            vec![create(Id::Base, 1, []), edit(Id::Web, [Add(CONFIG_MAP, "c7"), DependOn(Some(Id::Base))])];
        script.extend([Settle, Drain(member), Settle, Delete(Id::Base), Settle, Drain(member)]);
        script
    }),
    ("a deletion waits for a source and an instance, across a restart", |_| {
        let mut script =
            vec![create(Id::Base, 1, []), edit(Id::Web, [Add(CONFIG_MAP, "c7"), DependOn(Some(Id::Base))])];
        script.extend([define([DependOn(Some(Id::Base))]), Wait(SECOND), create(Id::One, 3, []), Settle]);
        script.push(Delete(Id::Base));
        script
    }),
    ("a MemberCluster is lost while a removal is forbidden", |Cast { id, member, .. }| {
        let mut script = vec![create(id, 1, []), Settle, Trouble(member, T::Forbid("configmaps")), Delete(id)];
        script.extend([Wait(3 * SECOND), Kill, LoseMemberCluster(member), Start, Wait(5 * SECOND)]);
        script
    }),
    ("a hold ends while its member is held down for flapping", |Cast { id, member, .. }| {
        let mut script = vec![create(id, 2, []), Settle, edit(id, [E::Rename(0, "c5"), Spoil(0)]), Settle];
        for _ in 0..4 {
            script.extend([Heal(member), Wait(8 * SECOND), Trouble(member, T::Cut), Wait(8 * SECOND)]);
        }
        script.extend([edit(id, [Mend]), Wait(SECOND), Heal(member), Rest]);
        script
    }),
    ("writes land late", |Cast { id, member, .. }| {
        vec![Trouble(member, T::Flaky), create(id, 4, []), Wait(500), Delete(id), Wait(12 * SECOND)]
    }),
];

fn edit<const N: usize>(id: Id, edits: [E; N]) -> Action {
    Action::Edit(id, edits.into())
}

/// A source with this many ConfigMaps.
fn create<const N: usize>(id: Id, count: usize, more: [E; N]) -> Action {
    Action::Edit(id, NAMES[..count].iter().map(|name| Add(CONFIG_MAP, name)).chain(more).collect())
}

fn define<const N: usize>(more: [E; N]) -> Action {
    Action::Edit(Id::Definition, [Add(CONFIG_MAP, DEFINITION_NAMES[0])].into_iter().chain(more).collect())
}

/// An edit that changes no copy.
fn touch(id: Id) -> Action {
    edit(id, [Toggle(Flag::CreateNamespace)])
}
