//! Keeps it on record that a member has had an agent, until that has let go.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use crate::{
    agent::Dismissed,
    api::agent::AgentStatus,
    model::{Refusal, Retry},
    protocol::AgentRecord,
    recovery::Backoff,
    rules::Safeguard,
};

const PAUSE: Retry = Retry { initial: Duration::from_millis(250), max: Duration::from_secs(2) };

#[derive(Default)]
pub struct FormerAgent {
    /// The record is lost, and there may have been one.
    is_suspected: bool,
    /// What the last question has found.
    found: Option<AgentStatus>,
    has_asked: bool,
    has_let_go: bool,
    /// Held while a question is under way. An answer counts only for its own.
    ticket: Option<Arc<()>>,
    next_question: Option<Instant>,
    backoff: Backoff,
}

pub enum Question {
    /// It `is_first` until one has got through.
    Now {
        ticket: Weak<()>,
        is_first: bool,
    },
    At(Instant),
}

impl FormerAgent {
    pub fn suspect(&mut self) {
        self.is_suspected = true;
    }

    /// It is on record again.
    pub fn recall(&mut self) {
        if self.has_let_go {
            *self = Self::default();
        }
    }

    /// What `status.agent` is to say, which has said `stored`.
    pub fn status(&self, stored: Option<&AgentStatus>) -> Option<AgentStatus> {
        let heard = stored.filter(|agent| !agent.id.is_empty());
        heard.or(self.found.as_ref()).filter(|_| !self.has_let_go).cloned()
    }

    pub fn record(&self, stored: Option<&AgentStatus>) -> AgentRecord {
        match self.status(stored) {
            _ if self.has_let_go || !Safeguard::AgentLetsGo.is_on() => AgentRecord::None,
            Some(_) if self.has_asked => AgentRecord::Stored,
            None if !self.is_suspected => AgentRecord::None,
            _ => AgentRecord::Asked,
        }
    }

    /// `removed` is the annotation that gives an agent up. It counts once the agent has been told to let go, if it can be.
    pub fn poll(&mut self, stored: Option<&AgentStatus>, removed: Option<&str>, now: Instant) -> Option<Question> {
        self.has_let_go |= self.has_asked && self.status(stored).is_some_and(|agent| Some(&*agent.id) == removed);
        if self.record(stored) == AgentRecord::None || self.ticket.is_some() {
            return None;
        }
        Some(match self.next_question.filter(|next| now < *next) {
            Some(next) => Question::At(next),
            None => Question::Now {
                ticket: Arc::downgrade(self.ticket.insert(Arc::new(()))),
                is_first: self.found.is_none(),
            },
        })
    }

    pub fn handle_answer(&mut self, ticket: &Weak<()>, answer: Result<Dismissed, Refusal>, now: Instant) {
        if self.ticket.take_if(|own| Arc::as_ptr(own) == ticket.as_ptr()).is_none() {
            return;
        }
        (self.has_asked, self.next_question) = (true, Some(now + self.backoff.next_delay(PAUSE)));
        match answer {
            Ok(Dismissed::Done) => self.has_let_go = true,
            Ok(Dismissed::Remains(agent)) => self.found = Some(agent),
            // A member that never had an agent has no namespace that fedsync may read.
            Err(refusal) => self.is_suspected &= refusal.code() != Some(403),
        }
    }
}
