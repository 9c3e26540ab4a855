//! What a proxy remembers of a request.

use std::fmt;
use std::time::Instant;

use bytes::Bytes;
use http::HeaderMap;
use serde_json::Value;

use crate::agent::{DESK, HOME};
use crate::scenario::BARRIER;

/// A request that reached a proxy.
#[derive(Clone, PartialEq)]
pub struct Request {
    /// Such as `PATCH`.
    pub method: String,
    /// Without the query.
    pub path: String,
    /// Without the `?`.
    pub query: String,
    /// All headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
    /// When it arrived.
    pub at: Instant,
    /// The reply's status code, once there is one, even if a fault kept it from the client.
    pub code: Option<u16>,
}

impl Request {
    /// Whether it asks for a change. Access reviews, dry runs, leases, what carries an agent's
    /// orders, and the copies and source of [`crate::Scenario::barrier`] do not count.
    pub fn is_write(&self) -> bool {
        !matches!(self.method.as_str(), "GET" | "HEAD")
            && !self.is_review()
            && !self.is_dry_run()
            && !self.path.starts_with("/apis/coordination.k8s.io/")
            && !self.path.contains(BARRIER)
            && !self.is_at_agents_home()
            && !self.is_between_host_and_agent()
    }

    /// Whether it is about an agent's orders, reports or heartbeat on the host.
    pub fn is_between_host_and_agent(&self) -> bool {
        self.path.contains(&format!("/namespaces/{DESK}"))
    }

    /// Whether it is about what an agent keeps for itself in its member. No proxy logs such a request.
    pub(crate) fn is_at_agents_home(&self) -> bool {
        self.path.contains(HOME)
    }

    /// Whether it opens a watch.
    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1"))
    }

    /// Whether it asks the server who the client is or what it may do.
    pub fn is_review(&self) -> bool {
        self.path.starts_with("/apis/authorization.k8s.io/") || self.path.starts_with("/apis/authentication.k8s.io/")
    }

    /// Whether it is a dry run.
    pub fn is_dry_run(&self) -> bool {
        self.query.contains("dryRun=") || (self.method == "DELETE" && !self.json()["dryRun"].is_null())
    }

    /// Whether it was answered with an error.
    pub fn is_refused(&self) -> bool {
        self.code.is_some_and(|code| code >= 400)
    }

    /// A header's value; empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}?{} -> ", self.method, self.path, self.query)?;
        match self.code {
            Some(code) => write!(formatter, "{code}"),
            None => write!(formatter, "no reply"),
        }
    }
}
