//! The state of the way to each server, and what follows from it for how much fedsync can know.

use super::timeline::{SECOND, Time};

/// How long after a trouble every backoff and every late write is over.
pub const RECOVERY: Time = 40 * SECOND;
/// Covers the late writes and the polls that follow even the shortest trouble.
const LEAST_RECOVERY: Time = 12 * SECOND;
/// How long a change may take to reach a worker's requests when nothing is in the way.
const NEWS: Time = 3 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    Cut,
    /// Nothing is answered, and some writes land all the same.
    Hang,
    /// A gateway answers 404 to everything, with this body.
    Gateway(&'static str),
    /// Some requests fail, lose their reply, or land late.
    Flaky,
    /// Watch events take this long.
    Lag(Time),
    /// Everything under `/apis/apps` gets this code from a proxy.
    BrokenGroup(u16),
    /// RBAC refuses every write to a resource, or to all with `*`.
    ForbidWrites(&'static str),
    /// RBAC refuses every verb on a resource.
    Forbid(&'static str),
    /// The member's entry is missing from the inventory. It would still answer.
    Vanished,
    /// The member's agent, if it has one, has trouble reaching the host.
    Uplink(Uplink),
    AgentDown,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Uplink {
    Cut,
    Hang,
    Flaky,
}

impl Trouble {
    pub fn denies(self, verb: &str, resource: &str) -> bool {
        match self {
            Self::ForbidWrites(which) => [resource, "*"].contains(&which) && !matches!(verb, "get" | "list" | "watch"),
            Self::Forbid(which) => which == resource,
            _ => false,
        }
    }

    /// What the member's agent meets on its way to the host.
    pub fn of_uplink(self) -> Option<Self> {
        match self {
            Self::Uplink(Uplink::Cut) => Some(Self::Cut),
            Self::Uplink(Uplink::Hang) => Some(Self::Hang),
            Self::Uplink(Uplink::Flaky) => Some(Self::Flaky),
            _ => None,
        }
    }

    /// Whether the host hears nothing from the member's agent.
    pub fn silences_agent(self) -> bool {
        matches!(self, Self::Uplink(Uplink::Cut | Uplink::Hang) | Self::AgentDown)
    }

    /// Whether no request reaches the server, or none may be sent.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::Cut | Self::Hang | Self::Gateway(_) | Self::Vanished)
    }
}

#[derive(Debug, Default)]
pub struct Link {
    trouble: Option<Trouble>,
    /// When the last trouble has worn off.
    calm_from: Time,
    /// When the present disturbance began.
    calm_until: Time,
    since: Time,
}

impl Link {
    pub fn trouble(&self) -> Option<Trouble> {
        self.trouble
    }

    /// When the present trouble began.
    pub fn since(&self) -> Time {
        self.since
    }

    pub fn set_trouble(&mut self, now: Time, trouble: Option<Trouble>) {
        if self.trouble != trouble {
            self.disturb(now, 1);
            // A backoff doubles, so what is left of it is hardly more than the time for which it has been growing.
            self.disturb(now, RECOVERY.min(LEAST_RECOVERY + (now - self.calm_until) * 3 / 2));
            (self.trouble, self.since) = (trouble, now);
        }
    }

    pub fn disturb(&mut self, now: Time, lasting: Time) {
        if self.is_calm(now) {
            self.calm_until = now;
        }
        self.calm_from = self.calm_from.max(now + lasting);
    }

    /// When it will be calm, unless a trouble goes on.
    pub fn calm_from(&self) -> Option<Time> {
        self.trouble.is_none().then_some(self.calm_from)
    }

    pub fn is_calm(&self, now: Time) -> bool {
        self.trouble.is_none() && now >= self.calm_from
    }

    /// A process that was running knows all that this server stored before this time.
    pub fn horizon(&self, now: Time) -> Time {
        (if self.is_calm(now) { now } else { self.calm_until }).saturating_sub(NEWS)
    }
}
