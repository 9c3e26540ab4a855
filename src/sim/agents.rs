//! Members with agents: what must hold for them, and the scripts about that.
//!
//! An agent that is down, or whose way to the host is in trouble, is a [`Trouble`] of its member.

use rand::Rng;

use super::{
    actions::{
        Action::{self, *},
        Edit::*,
        Tampering,
    },
    inventory::create,
    links::{Trouble, Uplink},
    oracle::{Broken, Check, Window},
    server::{Key, Object, Write},
    shipping::{self, Step},
    specs::{Flag, HOST, Id, MEMBERS},
    timeline::{SECOND, Time},
    walk::Walk,
    world::{Caller, World},
};

/// The agent's own namespace.
pub const HOME: &str = "fedsync-member";
/// A heartbeat is due within ten seconds, and fails within five more.
const NOTICED: Time = 16 * SECOND;

const CUT: Action = Action::Trouble(0, Trouble::Uplink(Uplink::Cut));

type Story = fn() -> Vec<Action>;

pub const STORIES: &[(&str, Story)] = &[
    ("a namespace loses its label while the agent is cut off, and the agent restarts", || {
        let spread = Edit(Id::Base, vec![Add("ConfigMap", "c0"), Toggle(Flag::NamespaceSelector)]);
        let drift = Tamper(0, 0, Tampering::Drift);
        vec![
            Move(0),
            LabelNamespaces(0, 2),
            spread,
            Rest,
            CUT,
            Rest,
            LabelNamespaces(0, 1),
            drift,
            RestartAgent(0),
            Rest,
        ]
    }),
    ("the host comes back from an old backup while fedsync is down", || {
        let edit = Edit(Id::Web, vec![NewValue(0), Add("ConfigMap", "c5")]);
        vec![Move(0), create(2), Rest, Backup, edit, Settle, Kill, Restore { new_uids: false }, Rest, Start, Rest]
    }),
    ("a member moves to push while its agent is cut off", || {
        vec![Move(0), create(3), Rest, CUT, Move(0), Edit(Id::Web, vec![NewValue(0), Remove(1)]), Rest, Start, Rest]
    }),
    ("the same, and its MemberCluster is lost while fedsync is down", || {
        let edit = Edit(Id::Web, vec![NewValue(0)]);
        vec![Move(0), create(3), Rest, CUT, Kill, Move(0), LoseMemberCluster(0), edit, Start, Rest]
    }),
    ("both members move to agents and back", || {
        vec![create(3), Settle, Move(0), Move(1), Rest, Edit(Id::Web, vec![Remove(0)]), Settle, Move(0), Move(1), Rest]
    }),
    ("the canary's agent dies during a rollout", || {
        let (ship, approve) = (|release| Action::Step(Step::Ship(release)), Action::Step(Step::Approve));
        let dies = Action::Trouble(0, Trouble::AgentDown);
        vec![Move(0), Rest, ship(1), Settle, approve.clone(), Settle, dies, ship(4), Wait(SECOND), approve, Rest]
    }),
    ("a member without copies moves to push, and its MemberCluster is lost while fedsync is down", || {
        vec![Move(0), Rest, Kill, Move(0), LoseMemberCluster(0), create(1), Start, Rest]
    }),
    ("a member moves to an agent while a source that has lost its record is being deleted", || {
        let cut = Action::Trouble(0, Trouble::Cut);
        vec![
            create(3),
            Rest,
            cut,
            Delete(Id::Web),
            Settle,
            StripRecord(Id::Web),
            Settle,
            Move(0),
            Settle,
            Heal(0),
            Rest,
        ]
    }),
];

/// A random walk in which members move between push and agents, which are cut off and restarted all along.
pub fn walk(walk: &mut Walk) -> Vec<Action> {
    let bursts = walk.0.random_range(5..30);
    let mut script = if walk.0.random_ratio(1, 4) { shipping::walk(walk) } else { walk.script(bursts) };
    // Another name is another agent.
    script.retain(|action| !matches!(action, Action::Rename(_)));
    for _ in 0..bursts {
        let member = walk.0.random_range(0..MEMBERS);
        let trouble = |trouble| (vec![Action::Trouble(member, trouble)], vec![Heal(member)]);
        let (begin, end) = match walk.0.random_range(0..12) {
            0..3 => trouble(Trouble::Uplink(walk.pick(&[Uplink::Cut, Uplink::Hang, Uplink::Flaky]))),
            3 => (trouble(Trouble::Uplink(Uplink::Cut)).0, vec![RestartAgent(member), Wait(20 * SECOND), Heal(member)]),
            4 => trouble(Trouble::AgentDown),
            5..9 => (vec![RestartAgent(member)], Vec::new()),
            9 => (vec![Move(member)], Vec::new()),
            _ => (vec![Move(member)], vec![Move(member)]),
        };
        let at = walk.0.random_range(0..script.len());
        let until = script.len().min(at + walk.0.random_range(0..8));
        script.splice(until..until, walk.gap().into_iter().chain(end));
        script.splice(at..at, begin);
    }
    script.splice(0..0, (0..MEMBERS).filter(|member| *member == 0 || walk.0.random()).map(Move).collect::<Vec<_>>());
    script
}

/// The member's namespace on the host.
pub fn host_namespace(world: &World, member: usize) -> String {
    format!("fedsync-member-{}", world.facts().name(member))
}

/// What `join` makes on both sides.
pub fn join(world: &mut World, member: usize) {
    let namespace = host_namespace(world, member);
    world.stores[HOST].edit(&Key::new("Namespace", "", namespace), |_| {});
    world.stores[member].edit(&Key::new("Namespace", "", HOME), |_| {});
}

/// Whether the orders that are kept in the member are any but those to let go.
pub fn holds_orders(world: &World, member: usize) -> bool {
    let key = Key::new("Secret", HOME, format!("fedsync-agent-{}.orders", world.facts().name(member)));
    world.stores[member].get(&key).and_then(|head| head.unpacked()).is_some_and(|head| !head["mandate"].is_null())
}

/// Whether the host would be left with no way to know of an agent that it has to wait for.
pub fn is_moving_to_push(world: &World, member: usize) -> bool {
    let offered = world.stores[HOST]
        .get(&Key::new("Secret", host_namespace(world, member), "orders"))
        .and_then(|it| it.unpacked());
    let is_offered = offered.is_some_and(|head| !head["mandate"].is_null());
    let is_possible =
        is_offered || holds_orders(world, member) || world.facts().member_status(member)["agent"].is_object();
    !world.timeline.config.now().members[member].has_agent && is_possible
}

/// Whether the host would look new without this `MemberCluster`, while an agent has yet to let go.
pub fn is_last_trace(world: &World, member: usize) -> bool {
    let is_seen = |other| other != member && world.facts().member_status(other)["version"].is_string();
    !(0..MEMBERS).any(is_seen) && (0..MEMBERS).any(|member| is_moving_to_push(world, member))
}

/// Notes whether new orders can get all the way to each agent.
pub fn follow_paths(world: &mut World, is_running: bool) {
    let now = world.now();
    for member in 0..MEMBERS {
        let links = [&world.links[HOST], &world.links[member]];
        let calm_from = links.iter().map(|link| link.calm_from()).collect::<Option<Vec<_>>>().filter(|_| is_running);
        let path = &mut world.paths[member];
        path.set_trouble(now, calm_from.is_none().then_some(Trouble::Cut));
        calm_from.into_iter().flatten().filter(|calm| *calm > now).for_each(|calm| path.disturb(now, calm - now));
    }
}

/// The rules that only a member with an agent can break.
pub fn judge_write(world: &World, caller: Caller, window: Window, Write { key, before, after }: &Write) -> Check {
    let member = caller.server;
    if key.namespace == HOME {
        let number = |it: &Object| it.annotation("fedsync.io/edition")?.split('-').next()?.parse::<u64>().ok();
        let [old, new] = [before, after].map(|object| object.as_deref().and_then(number));
        return if new < old { Broken::Replay.because(format!("{old:?} gave way to {new:?}")) } else { Ok(()) };
    }
    if caller.agent_of.is_none() {
        // A write of the last worker on the host may land late.
        let is_current = world.callers[member] == Some(caller.number);
        return match is_current && holds_orders(world, member) {
            true => Broken::TwoWriters.because(format!("the host wrote {key} while the agent has orders")),
            false => Ok(()),
        };
    }
    let owners = [before, after].map(|it| it.as_ref().filter(|it| !it.is_deleting())?.annotation("fedsync.io/owner"));
    let link = &world.links[member];
    let is_cut = matches!(link.trouble(), Some(Trouble::Uplink(Uplink::Cut | Uplink::Hang)));
    if owners[0].is_some() && owners[0] != owners[1] && is_cut && window.until > link.since() + NOTICED {
        return Broken::CutOff.because(format!("{key} was removed"));
    }
    Ok(())
}
