//! Edits sources at random while faults strike, then checks the members from outside.
//!
//! The seed fixes the sequence of edits and faults. How they interleave with the daemon varies.

mod agents;
mod checker;
mod faults;
mod holds;
mod sources;
mod story;

use std::{fmt, ops::AddAssign, time::Duration};

use rand::{Rng, SeedableRng, rngs::SmallRng};

use self::{agents::Agents, checker::Checker, faults::Faults, sources::Sources, story::Story};
use crate::{Cluster, Scenario, install_crds, json};

const MEMBERS: [&str; 2] = ["a", "b"];

/// Control planes that a run may restart and freeze.
pub struct Arena {
    host: Cluster,
    members: [Cluster; 2],
}

/// What a run did and checked.
#[derive(Debug, Default, Clone, Copy)]
pub struct Tally {
    /// Kills, restarts, hangs, cuts, gateways, flips, reloads, slips and losses.
    pub faults: usize,
    /// Sources created, changed or deleted.
    pub edits: usize,
    /// Copies whose UID was followed for as long as they stayed wanted.
    pub followed: usize,
    /// Those of them that outlasted a slip or a relabelling.
    pub spared: usize,
    /// Holds that were approved.
    pub approvals: usize,
    /// Moves of a member between push and its agent.
    pub moves: usize,
}

impl Arena {
    /// Starts a host and two members.
    pub fn start() -> Self {
        let host = Cluster::start_bare(&[]);
        install_crds(&host);
        Self { host, members: [Cluster::start(), Cluster::start()] }
    }

    /// One run of `faults` faults. Panics with the first thing that the checker finds.
    ///
    /// Under an even seed every deletion that no edit asked for must be held, and under an odd one none.
    /// One, both or none of the members have an agent, by the seed's remainder of three.
    pub fn run(&self, seed: u64, faults: usize) -> Tally {
        let mut rng = SmallRng::seed_from_u64(seed);
        let (s, story) = (Scenario::on_host(&self.host, &[]), Story::default());
        let holds_unasked = seed.is_multiple_of(2);
        s.configure(json!({"safety": {"maxDeletes": if holds_unasked { 0 } else { 1000 }}}));
        for (name, cluster) in MEMBERS.iter().zip(&self.members) {
            s.add_member(name, cluster);
        }
        let (mut checker, mut sources) = (Checker::new(&s, &story, holds_unasked), Sources::new(&s, &story));
        let mut striker = Faults::new(&s, &story);
        let mut agents = Agents::new(&s, &story, &MEMBERS[..[1, 2, 0][seed as usize % 3]]);
        let mut edits = 0;
        for _ in 0..faults {
            for _ in 0..rng.random_range(1..=3) {
                sources.edit(&mut rng);
                edits += 1;
                std::thread::sleep(Duration::from_millis(rng.random_range(0..40)));
            }
            // The checker must see a member that is out of the zone before a relabelling brings it back.
            checker.follow_uids(&sources, &[]);
            if !agents.strike(&mut rng) {
                striker.strike(&mut sources, &mut rng);
            }
            std::thread::sleep(Duration::from_millis(rng.random_range(0..500)));
            checker.follow_uids(&sources, &striker.answering());
            if rng.random_bool(0.15) {
                checker.approve_blindly(&sources, rng.random_range(0..100));
            }
        }
        striker.heal();
        agents.heal();
        checker.await_holds(&sources);
        sources.correct_some(&mut rng);
        checker.await_convergence(&sources);
        sources.delete_all();
        checker.await_convergence(&sources);
        let (followed, spared, approvals) = checker.counts();
        let moves = agents.dismiss();
        drop(striker);
        // Their statuses would tell the next run of copies in a namespace that is not its own.
        MEMBERS.iter().for_each(|name| s.host.delete("MemberCluster", name));
        Tally { faults, edits, followed, spared, approvals, moves }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.faults += other.faults;
        self.edits += other.edits;
        self.followed += other.followed;
        self.spared += other.spared;
        self.approvals += other.approvals;
        self.moves += other.moves;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { faults, edits, followed, spared, approvals, moves } = self;
        write!(formatter, "{faults} faults, {edits} edits, {followed} UIDs followed, ")?;
        write!(formatter, "{spared} of them through a slip or a relabelling, {approvals} holds approved, {moves} moves")
    }
}
