//! The members' agents, and the faults that only they can have.

use rand::Rng;

use super::story::Story;
use crate::{Agent, Daemon, Scenario, items};

pub struct Agents<'a> {
    s: &'a Scenario,
    story: &'a Story,
    all: Vec<(&'static str, Agent, Daemon)>,
    moves: usize,
}

impl<'a> Agents<'a> {
    pub fn new(s: &'a Scenario, story: &'a Story, members: &[&'static str]) -> Self {
        let start = |name: &&'static str| {
            let agent = s.add_agent(name);
            let process = agent.start();
            (*name, agent, process)
        };
        Self { s, story, all: members.iter().map(start).collect(), moves: 0 }
    }

    /// One time in four, if there is an agent. Returns whether it has struck.
    pub fn strike(&mut self, rng: &mut impl Rng) -> bool {
        if self.all.is_empty() || !rng.random_ratio(1, 4) {
            return false;
        }
        let (s, index) = (self.s, rng.random_range(0..self.all.len()));
        let (name, agent, process) = &mut self.all[index];
        let tell = |what: &str| self.story.tell(format!("{name}: {what}"));
        agent.proxy.heal();
        match rng.random_range(0..10) {
            0..=2 => {
                tell("its agent is killed");
                process.assert_running("the agent");
                self.story.add_log(&process.logs());
                process.respawn();
            }
            3..=4 => {
                tell("its agent is cut off from the host");
                agent.proxy.cut();
            }
            5 => {
                tell("replies to its agent's reports are lost");
                agent.proxy.cut_reply(|request| request.method == "PATCH").times(rng.random_range(1..=4));
            }
            6 => {
                tell("its orders and reports on the host are deleted");
                agent.desk.request("DELETE", &agent.desk.path("Secret", ""), None);
            }
            _ => {
                let had_agent =
                    items(&s.config()["clusters"]).iter().any(|it| it["name"] == *name && it["agent"] == true);
                tell(if had_agent { "it moves to push" } else { "it moves to its agent" });
                s.set_way(name, !had_agent);
                self.moves += 1;
            }
        }
        true
    }

    pub fn heal(&self) {
        for (_, agent, process) in &self.all {
            agent.proxy.heal();
            process.assert_running("the agent");
        }
    }

    /// Leaves nothing on the host for the next run's agents. Returns the number of moves.
    pub fn dismiss(self) -> usize {
        for (name, agent, process) in &self.all {
            self.s.set_way(name, false);
            self.s.host.wait("MemberCluster", name, |member| member["status"]["agent"].is_null());
            process.kill();
            for kind in ["Secret", "Lease"] {
                agent.desk.request("DELETE", &agent.desk.path(kind, ""), None).ok();
            }
        }
        self.moves
    }
}

impl Drop for Agents<'_> {
    fn drop(&mut self) {
        self.all.iter().for_each(|(_, _, process)| self.story.add_log(&process.logs()));
    }
}
