//! Plays one script, then ends every fault and sees that fedsync converges, rests and cleans up.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    time::Duration,
};

use super::{
    actions::{Action, Edit},
    agents,
    audit::{REST, SETTLE, audit},
    inventory,
    links::{Link, Trouble},
    network::pause,
    oracle::{Approval, Broken, Check, Violation, check_converged, check_unchanged},
    people::{self, HostBackup},
    process::{Agent, Process},
    shipping::{self, Step},
    specs::{Config, HOST, Id, MEMBER_NAMES, MEMBERS},
    timeline::{SECOND, Time},
    world::{EPOCH, Shared, World},
};
use crate::runtime::clock::{self, WallClock};

/// How often a person looks, and approves what is held, before fedsync must have converged.
const ROUNDS: usize = 20;

#[derive(Debug, Default)]
pub struct Outcome {
    pub violations: Vec<Violation>,
    pub story: Vec<(Time, String)>,
    pub trace: u64,
    /// How many of the script's actions came before the run ended.
    pub played: usize,
    /// Requests that a flaky link spoilt.
    pub mishaps: u64,
}

/// How much of a run is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Whole,
    /// The story has every request.
    Verbose,
    /// It ends with the script.
    ScriptOnly,
}

pub fn play(seed: u64, script: &[Action], mode: Mode) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = Shared::new(World::new(seed));
        world.lock().verbose = mode == Mode::Verbose;
        let wall = WallClock::Virtual(EPOCH, clock::now());
        let (process, agents, backup) = Default::default();
        let mut run = Run { world: world.clone(), wall, process, agents, backup, last_action: 0, played: 0 };
        run.reconfigure(|config| config.folds = seed % 5 >= 3);
        run.play(script, mode).await;
        let mut world = world.lock();
        let (violations, story) = (std::mem::take(&mut world.violations), std::mem::take(&mut world.story));
        Outcome { violations, story, trace: world.trace(), played: run.played, mishaps: world.mishaps }
    })
}

struct Run {
    world: Shared,
    wall: WallClock,
    process: Option<Process>,
    /// Of the members in which one is installed. It does not run while it is down.
    agents: BTreeMap<usize, Option<Agent>>,
    backup: Option<HostBackup>,
    last_action: Time,
    played: usize,
}

impl Run {
    /// Stops at the first violation that would make later ones its mere consequences.
    async fn play(&mut self, script: &[Action], mode: Mode) -> Option<()> {
        self.start();
        for action in script {
            self.world.lock().tell(format!("{action:?}"));
            self.played += 1;
            self.perform(action).await?;
        }
        if mode == Mode::ScriptOnly {
            return Some(());
        }
        self.end_faults().await?;
        self.world.lock().tell("every typo is corrected, and every hold is approved".into());
        self.mend().await?;
        self.converge().await?;
        self.ship_the_fix().await?;
        self.stay_at_rest().await?;
        self.world.lock().tell("everything is deleted".into());
        for id in Id::ALL {
            self.perform(&Action::Delete(id)).await?;
        }
        self.perform(&Action::Step(Step::Delete)).await?;
        self.converge().await?;
        let verdict = shipping::check_gone(&self.world.lock());
        self.check(verdict)
    }

    /// If the script has shipped anything, a good release must still get through.
    async fn ship_the_fix(&mut self) -> Option<()> {
        let Some(latest) = self.world.lock().shipping.shipped.keys().last().copied() else { return Some(()) };
        self.reconfigure(|config| config.has_freeze = false);
        for step in (0..MEMBERS).map(Step::Thaw).chain([Step::Ship(3 * latest + 1), Step::Approve]) {
            self.perform(&Action::Step(step)).await?;
            self.perform(&Action::Settle).await?;
        }
        let verdict = shipping::check_shipped(&self.world.lock());
        self.check(verdict)
    }

    async fn end_faults(&mut self) -> Option<()> {
        self.world.lock().tell("the faults end".into());
        for server in 0..=HOST {
            self.perform(&Action::Heal(server)).await?;
        }
        if self.process.is_none() {
            self.perform(&Action::Start).await?;
        }
        self.perform(&Action::Rest).await
    }

    async fn mend(&mut self) -> Option<()> {
        self.reconfigure(|config| config.members.iter_mut().for_each(|member| member.suspend = false));
        for member in 0..MEMBERS {
            people::release_copies(&mut self.world.lock(), member);
            self.perform(&Action::Quota(member, None)).await?;
        }
        if self.world.lock().timeline.named.now().is_none() {
            self.perform(&Action::NamedTemplate(Some(0))).await?;
        }
        self.perform(&Action::MistypeNested(false)).await?;
        for id in Id::ALL {
            let exists = |id| self.world.lock().timeline.of(id).now().is_some();
            if exists(id) || (id == Id::Definition && exists(Id::One)) {
                self.perform(&Action::Edit(id, vec![Edit::Mend])).await?;
            }
        }
        Some(())
    }

    async fn converge(&mut self) -> Option<()> {
        for _ in 0..ROUNDS {
            self.perform(&Action::Settle).await?;
            if check_converged(self.world.lock().facts()).is_ok() {
                return Some(());
            }
            for approval in [Approval::Source, Approval::Member, Approval::Strays] {
                self.perform(&Action::Approve(approval)).await?;
            }
        }
        let verdict = check_converged(self.world.lock().facts());
        self.check(verdict)
    }

    /// A write that was put off may still come once, so fedsync gets three tries at being silent.
    async fn stay_at_rest(&mut self) -> Option<()> {
        let mut verdict = Ok(());
        for _ in 0..3 {
            let before = self.world.lock().writes.0;
            self.perform(&Action::Wait(21 * SECOND)).await?;
            let (count, last) = self.world.lock().writes.clone();
            verdict = if count == before { Ok(()) } else { Broken::WritesAtRest.because(last) };
            if verdict.is_ok() {
                break;
            }
        }
        self.check(verdict)?;
        self.world.lock().tell("fedsync is at rest, and restarts".into());
        let before: Vec<_> = self.world.lock().stores.iter().map(|store| store.backup()).collect();
        self.perform(&Action::Start).await?;
        for member in self.agents.keys().copied().collect::<Vec<_>>() {
            self.perform(&Action::RestartAgent(member)).await?;
        }
        self.perform(&Action::Settle).await?;
        let verdict = check_unchanged(self.world.lock().facts(), &before);
        self.check(verdict)
    }

    async fn perform(&mut self, action: &Action) -> Option<()> {
        match *action {
            Action::Wait(time) => self.wait(time).await,
            Action::Settle => {
                let time = time_to_settle(&self.world.lock());
                self.wait(time).await;
            }
            Action::Rest => self.wait(REST).await,
            _ => {
                self.act(action);
                let mut world = self.world.lock();
                world.observe_people();
                agents::follow_paths(&mut world, self.process.is_some());
                self.last_action = world.now();
            }
        }
        let alive = self.process.as_ref().map_or(Ok(()), Process::check_alive);
        self.check(alive.and_then(|()| self.agents.values().flatten().try_for_each(Agent::check_alive)))?;
        self.world.lock().violations.is_empty().then_some(())
    }

    async fn wait(&mut self, time: Time) {
        pause(time).await;
        let mut world = self.world.lock();
        let quiet = world.now() - self.last_action;
        if self.process.is_some() {
            audit(&mut world, quiet);
        }
    }

    fn act(&mut self, action: &Action) {
        let shared = self.world.clone();
        let world = || shared.lock();
        let is_listed = world().timeline.config.now().is_listed;
        match *action {
            Action::Wait(_) | Action::Settle | Action::Rest => {}
            Action::Kill => self.process = None,
            Action::Start => self.start(),
            Action::Edit(id, ref edits) => people::edit(&mut world(), id, edits),
            Action::Delete(id) => people::delete(&mut world(), id, false),
            Action::ForceDelete(id) => people::delete(&mut world(), id, true),
            Action::StripRecord(id) => people::change_record(&mut world(), id, false),
            Action::ForgeRecord(id) => people::change_record(&mut world(), id, true),
            Action::MistypeNested(mistyped) => people::mistype_nested(&mut world(), mistyped),
            Action::NamedTemplate(value) => people::set_named_template(&mut world(), value),
            Action::SelectedTemplates(count) => people::set_selected_templates(&mut world(), count),
            Action::Approve(approval) => people::approve(&mut world(), approval),
            Action::LoseMemberCluster(member) if agents::is_last_trace(&world(), member) => {}
            Action::LoseMemberCluster(member) => people::lose_member_cluster(&mut world(), member),
            Action::Backup => self.backup = Some(people::back_up(&world())),
            // Nothing on the host would lead to that agent, which a person then has to uninstall.
            Action::Restore { .. } if (0..MEMBERS).any(|member| agents::is_moving_to_push(&world(), member)) => {}
            Action::Restore { new_uids } => {
                self.backup.clone().into_iter().for_each(|backup| people::restore(&mut world(), backup, new_uids));
                self.agents.keys().for_each(|member| agents::join(&mut world(), *member));
            }
            Action::Step(step) => shipping::act(&mut world(), step).unwrap_or_default(),
            Action::Schedule => self.reconfigure(|config| config.has_freeze ^= true),
            Action::Relabel(member) => self.reconfigure(|config| config.members[member].dev ^= true),
            Action::List => self.reconfigure(|config| config.is_listed = true),
            Action::Drain(member) if is_listed => inventory::toggle_drain(&mut world(), member),
            Action::Drain(member) => self.reconfigure(|config| config.members[member].drain ^= true),
            Action::Suspend(member) => self.reconfigure(|config| config.members[member].suspend ^= true),
            Action::Rename(member) => self.rename(member),
            Action::Tenancy(tenancy) => self.reconfigure(|config| config.tenancy = tenancy),
            Action::Move(member) => self.move_member(member),
            Action::RestartAgent(member) => self.restart_agent(member),
            // An agent that has forgotten its release would follow what a restored host still offers.
            Action::Rebuild(member) if agents::is_moving_to_push(&world(), member) => {}
            Action::Rebuild(member) => {
                people::rebuild(&mut world(), member);
                self.restart_agent(member);
            }
            Action::LabelNamespaces(member, count) => people::label_namespaces(&mut world(), member, count),
            Action::Quota(member, limit) => people::set_quota(&mut world(), member, limit),
            Action::Plant(member, name, foreign) => people::plant(&mut world(), member, name, foreign),
            Action::Tamper(member, index, tampering) => people::tamper(&mut world(), member, index, tampering),
            Action::Trouble(_, Trouble::Vanished) if !is_listed => {}
            Action::Trouble(server, trouble) => self.set_trouble(server, Some(trouble)),
            Action::Heal(server) => self.set_trouble(server, None),
            Action::ExpireWatches(server) => {
                let mut world = world();
                let now = world.now();
                world.stores[server].compact();
                world.links[server].disturb(now, SETTLE);
            }
        }
    }

    fn start(&mut self) {
        self.process = None;
        inventory::handle_start(&mut self.world.lock());
        let config = self.world.lock().timeline.config.now().clone();
        self.process = Some(Process::start(&self.world, self.wall, &config));
        agents::follow_paths(&mut self.world.lock(), false);
    }

    fn set_trouble(&mut self, server: usize, trouble: Option<Trouble>) {
        let before = self.world.lock().links[server].trouble();
        set_trouble(&mut self.world.lock(), server, trouble);
        if [before, trouble].contains(&Some(Trouble::AgentDown)) {
            self.restart_agent(server);
        }
    }

    fn move_member(&mut self, member: usize) {
        let mut world = self.world.lock();
        let (now, has_agent) = (world.now(), world.timeline.config.now().members[member].has_agent);
        // After a restore, a person waits until the host has found the agent again.
        if has_agent
            && agents::holds_orders(&world, member)
            && world.facts().member_status(member)["agent"]["id"].is_null()
        {
            return;
        }
        world.links[member].disturb(now, 2 * SETTLE);
        world.ledger.members[member].moves += 1;
        drop(world);
        self.reconfigure(|config| config.members[member].has_agent ^= true);
        if let Entry::Vacant(first) = self.agents.entry(member) {
            first.insert(None);
            self.restart_agent(member);
        }
    }

    fn restart_agent(&mut self, member: usize) {
        let Some(agent) = self.agents.get_mut(&member) else { return };
        let mut world = self.world.lock();
        (*agent, world.agents[member]) = (None, None);
        agents::join(&mut world, member);
        let (now, is_down) = (world.now(), world.links[member].trouble() == Some(Trouble::AgentDown));
        world.links[member].disturb(now, SETTLE);
        drop(world);
        *agent = (!is_down).then(|| Agent::start(&self.world, self.wall, member));
    }

    fn reconfigure(&mut self, change: impl FnOnce(&mut Config)) {
        let mut world = self.world.lock();
        let (now, mut config) = (world.now(), world.timeline.config.now().clone());
        change(&mut config);
        if config != *world.timeline.config.now() {
            world.timeline.config.set(now, config.clone());
            inventory::follow_people(&mut world);
            drop(world);
            self.process.iter_mut().for_each(|process| process.reload(&config));
        }
    }

    fn rename(&mut self, member: usize) {
        let mut world = self.world.lock();
        if world.timeline.config.now().members[member].renamings + 1 < MEMBER_NAMES[member].len() {
            world.ledger.members[member].lose_track();
            world.ledger.members[member].renamed_at = Some(world.now());
            drop(world);
            self.reconfigure(|config| config.members[member].renamings += 1);
        }
    }

    fn check(&self, verdict: Check) -> Option<()> {
        self.world.lock().check(verdict)
    }
}

fn time_to_settle(world: &World) -> Time {
    let until_calm = |link: &Link| link.calm_from().map_or(REST, |calm| calm.saturating_sub(world.now()));
    world.links.iter().map(until_calm).fold(SETTLE, Time::max)
}

fn set_trouble(world: &mut World, server: usize, trouble: Option<Trouble>) {
    let (now, store) = (world.now(), &mut world.stores[server]);
    let hung = world.links[server].trouble() == Some(Trouble::Hang);
    if hung || matches!(trouble, Some(Trouble::Cut | Trouble::Gateway(_) | Trouble::Forbid(_))) {
        store.sever_watches();
    }
    store.lag = Duration::from_millis(match trouble {
        Some(Trouble::Lag(lag)) => lag,
        Some(Trouble::Hang) => 10 * SECOND,
        _ => 0,
    });
    // The model cannot tell an agent's watches from its relay's.
    if [world.links[server].trouble(), trouble].into_iter().flatten().any(|it| it.of_uplink().is_some()) {
        let namespace = agents::host_namespace(world, server);
        world.stores[HOST].sever_watches_in(&namespace);
    }
    world.links[server].set_trouble(now, trouble);
}
