//! Lists a collection, then follows it.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::Instant;

use super::{
    budget::MemoryAccount,
    incoming::Incoming,
    list::{List, Watch, read_item},
    request::Request,
    transport::Transport,
};
use crate::model::{Meta, Refusal, encode};

/// The server ends each watch after this long, and it is taken up where it ended. That is the only sign of life
/// that a watch without events gives, and the only time that the right to watch is checked.
const LIFETIME: Duration = Duration::from_secs(35);
/// A watch that outlives its lifetime by this much is silent.
const LIFETIME_MARGIN: Duration = Duration::from_secs(5);
/// A watch that ends sooner has not worked.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub enum Event {
    /// A list starts. This may happen again at any time.
    Listing,
    Listed(Value),
    /// The list is complete: what it did not name is gone.
    Synced,
    Changed(Value),
    /// The object is gone, or no longer has the labels.
    Deleted(Value),
    /// The last event. Whoever still wants the watch starts a new one after a delay, as `follow` does.
    Failed(Refusal),
}

pub(super) fn watch(transport: Transport, watch: Watch, account: Option<MemoryAccount>) -> BoxStream<'static, Event> {
    let follower =
        Follower { transport, watch, account, version: String::new(), was_short: false, stage: Stage::Start };
    let events = futures::stream::unfold(Some(follower), async |follower| {
        let mut follower = follower?;
        Some(match follower.next().await {
            Ok(event) => (event, Some(follower)),
            Err(refusal) => (Event::Failed(refusal), None),
        })
    });
    events.boxed()
}

struct Follower {
    transport: Transport,
    watch: Watch,
    account: Option<MemoryAccount>,
    /// The resourceVersion up to which everything has been told.
    version: String,
    /// The last watch ended before [`SHORTEST_LIFE`].
    was_short: bool,
    stage: Stage,
}

enum Stage {
    Start,
    Listing(Box<List>),
    Between,
    Watching(Lines),
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Follower {
    async fn next(&mut self) -> Result<Event, Refusal> {
        loop {
            match &mut self.stage {
                Stage::Start => {
                    let list = List::new(self.transport.clone(), self.watch.clone(), self.account.clone());
                    self.stage = Stage::Listing(list.into());
                    return Ok(Event::Listing);
                }
                Stage::Listing(list) => {
                    if let Some(object) = list.next().await? {
                        return Ok(Event::Listed(object));
                    }
                    self.version = list.version().into();
                    self.stage = Stage::Between;
                    return Ok(Event::Synced);
                }
                Stage::Between if self.version.is_empty() => {
                    let status =
                        json!({"kind": "Status", "reason": "MethodNotAllowed", "message": "it cannot be watched"});
                    return Err(Refusal::Http { code: 405, body: status.to_string().into(), retry_after: None });
                }
                Stage::Between => {
                    let body = Box::pin(self.transport.open(self.request())).await?;
                    let incoming = Incoming::new(self.transport.clone(), body, self.account.clone());
                    self.stage = Stage::Watching(Lines { incoming, searched: 0, opened: Instant::now() });
                }
                Stage::Watching(lines) => {
                    let (line, opened) = (lines.next().await?, lines.opened);
                    match line.map(|line| self.take_line(&line)).transpose()? {
                        Some(Some(event)) => return Ok(event),
                        Some(None) if matches!(self.stage, Stage::Watching(_)) => continue,
                        Some(None) => {}
                        None => self.stage = Stage::Between,
                    }
                    let is_short = opened.elapsed() < SHORTEST_LIFE;
                    if std::mem::replace(&mut self.was_short, is_short) && is_short {
                        return Err(Refusal::Transport("each watch ends as soon as it has begun".into()));
                    }
                }
            }
        }
    }

    fn take_line(&mut self, line: &[u8]) -> Result<Option<Event>, Refusal> {
        // serde's own message may quote the line, which may be a Secret.
        let unreadable = || Refusal::Transport("the reply to a watch is not a stream of events".into());
        let Line { r#type, object: text } = serde_json::from_slice(line).map_err(|_| unreadable())?;
        let object = read_item(text.get().as_bytes(), &self.watch.resource)?;
        if !object.resource_version().is_empty() {
            object.resource_version().clone_into(&mut self.version);
        }
        match (r#type, object["code"].as_u64().and_then(|code| u16::try_from(code).ok())) {
            ("ADDED" | "MODIFIED", _) => return Ok(Some(Event::Changed(object))),
            ("DELETED", _) => return Ok(Some(Event::Deleted(object))),
            ("BOOKMARK", _) => {}
            // The position is too old.
            ("ERROR", Some(410)) => self.stage = Stage::Start,
            ("ERROR", Some(code)) => {
                let retry_after = object["details"]["retryAfterSeconds"].as_u64().map(Duration::from_secs);
                return Err(Refusal::Http { code, body: text.get().to_owned().into(), retry_after });
            }
            _ => return Err(unreadable()),
        }
        Ok(None)
    }

    fn request(&self) -> Request {
        let (seconds, version) = (LIFETIME.as_secs(), encode(&self.version));
        let parameters =
            format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={version}");
        let request = Request::get(self.watch.path(&parameters)).lasting();
        if self.watch.metadata_only { request.metadata_only() } else { request }
    }
}

/// The reply to one watch request.
struct Lines {
    incoming: Incoming,
    /// This much of what is buffered has no line end.
    searched: usize,
    opened: Instant,
}

impl Lines {
    /// `None` once the server has ended the watch.
    async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        loop {
            let buffered = self.incoming.buffered();
            if let Some(end) = memchr::memchr(b'\n', &buffered[self.searched..]) {
                return Ok(Some(self.incoming.take(std::mem::take(&mut self.searched) + end + 1).await));
            }
            self.searched = buffered.len();
            // A reader that has fallen behind still finds data waiting, however late it is.
            let left = (LIFETIME + LIFETIME_MARGIN).saturating_sub(self.opened.elapsed()).max(LIFETIME_MARGIN);
            match self.incoming.fill(left).await {
                Ok(true) => {}
                Ok(false) if self.searched == 0 => return Ok(None),
                Ok(false) => return Ok(Some(self.incoming.take(std::mem::take(&mut self.searched)).await)),
                Err(Refusal::Timeout(_)) => return Err(Refusal::Timeout(LIFETIME + LIFETIME_MARGIN)),
                Err(refusal) => return Err(refusal),
            }
        }
    }
}
