//! Lists a collection, then follows it.

use std::{pin::Pin, time::Duration};

use bytes::BytesMut;
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, MaybeDone, maybe_done},
    stream::BoxStream,
};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::Instant;

use super::{
    list::{PAGE, Page, read_item, selection},
    refusals::describe,
    request::Request,
    transport::{REPLY_LIMIT, Transport},
};
use crate::model::{Meta, Refusal, Resource, encode};

/// How long one page of a list may take.
const PAGE_DEADLINE: Duration = Duration::from_secs(30);
/// The server ends each watch after this long, and it is taken up where it ended. That is the only sign of life
/// that a watch without events gives, and the only time that the right to watch is checked.
const LIFETIME: Duration = Duration::from_secs(35);
/// A watch that outlives its lifetime by this much is silent.
const LIFETIME_MARGIN: Duration = Duration::from_secs(5);
/// A watch that ends sooner has not worked.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

/// What to follow.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Watch {
    pub resource: Resource,
    /// Empty for all.
    pub namespace: Box<str>,
    pub name: Option<Box<str>>,
    /// A label selector; empty for all.
    pub labels: String,
    pub metadata_only: bool,
}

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

impl Watch {
    /// Whole objects in all namespaces.
    pub fn all(resource: Resource) -> Self {
        Self { resource, namespace: "".into(), name: None, labels: String::new(), metadata_only: false }
    }
}

pub(super) fn watch(transport: Transport, watch: &Watch) -> BoxStream<'static, Event> {
    let follower =
        Follower { transport, watch: watch.clone(), version: String::new(), was_short: false, stage: Stage::Start };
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
    /// The resourceVersion up to which everything has been told.
    version: String,
    /// The last watch ended before [`SHORTEST_LIFE`].
    was_short: bool,
    stage: Stage,
}

enum Stage {
    Start,
    Listing { items: std::vec::IntoIter<Box<RawValue>>, next_page: Option<NextPage> },
    Between,
    Watching(Lines),
}

type NextPage = MaybeDone<BoxFuture<'static, Result<Page, Refusal>>>;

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
                    let next_page = Some(self.page(self.first_page()));
                    self.stage = Stage::Listing { items: Vec::new().into_iter(), next_page };
                    return Ok(Event::Listing);
                }
                Stage::Listing { items, next_page } => {
                    if let Some(item) = items.next() {
                        // The next page is fetched while this one is worked through.
                        if let Some(page) = next_page {
                            let _ = futures::poll!(page);
                        }
                        return read_item(&item, &self.watch.resource).map(Event::Listed);
                    }
                    let Some(mut page) = next_page.take() else {
                        self.stage = Stage::Between;
                        return Ok(Event::Synced);
                    };
                    (&mut page).await;
                    Pin::new(&mut page).take_output().transpose()?.map(|page| self.take_page(page)).transpose()?;
                }
                Stage::Between if self.version.is_empty() => {
                    let status =
                        json!({"kind": "Status", "reason": "MethodNotAllowed", "message": "it cannot be watched"});
                    return Err(Refusal::Http { code: 405, body: status.to_string().into(), retry_after: None });
                }
                Stage::Between => self.stage = Stage::Watching(Self::open(&self.transport, self.request()).await?),
                Stage::Watching(lines) => {
                    let (line, opened) = (lines.next(&self.transport).await?, lines.opened);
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

    fn take_page(&mut self, page: Page) -> Result<(), Refusal> {
        let next_page = page.next(&self.first_page()).map(|path| self.page(path));
        self.version = page.metadata.resource_version.unwrap_or_default();
        self.stage = Stage::Listing { items: page.items.unwrap_or_default().into_iter(), next_page };
        Ok(())
    }

    fn take_line(&mut self, line: &[u8]) -> Result<Option<Event>, Refusal> {
        // serde's own message may quote the line, which may be a Secret.
        let unreadable = || Refusal::Transport("the reply to a watch is not a stream of events".into());
        let Line { r#type, object: text } = serde_json::from_slice(line).map_err(|_| unreadable())?;
        let object = read_item(text, &self.watch.resource)?;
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

    fn first_page(&self) -> String {
        self.path(&format!("limit={PAGE}"))
    }

    fn page(&self, path: String) -> NextPage {
        let (transport, request) = (self.transport.clone(), Request::get(path).deadline(PAGE_DEADLINE));
        let request = if self.watch.metadata_only { request.metadata_of_items_only() } else { request };
        maybe_done(async move { Page::read(&transport.send(request).await?) }.boxed())
    }

    fn request(&self) -> Request {
        let (seconds, version) = (LIFETIME.as_secs(), encode(&self.version));
        let parameters =
            format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={version}");
        let request = Request::get(self.path(&parameters));
        if self.watch.metadata_only { request.metadata_only() } else { request }
    }

    async fn open(transport: &Transport, request: Request) -> Result<Lines, Refusal> {
        let body = transport.open(request).await?;
        Ok(Lines { body, buffer: BytesMut::new(), searched: 0, opened: Instant::now() })
    }

    fn path(&self, parameters: &str) -> String {
        let Watch { resource, namespace, labels, name, .. } = &self.watch;
        format!("{}?{parameters}{}", resource.collection(namespace), selection(labels, name.as_deref()))
    }
}

/// The reply to one watch request.
struct Lines {
    body: Body,
    buffer: BytesMut,
    /// This much of the buffer has no line end.
    searched: usize,
    opened: Instant,
}

impl Lines {
    /// `None` once the server has ended the watch.
    async fn next(&mut self, transport: &Transport) -> Result<Option<BytesMut>, Refusal> {
        loop {
            if let Some(end) = self.buffer[self.searched..].iter().position(|byte| *byte == b'\n') {
                let line = self.buffer.split_to(std::mem::take(&mut self.searched) + end + 1);
                // An idle watch must not keep the memory of its largest event.
                if self.buffer.is_empty() {
                    self.buffer = BytesMut::new();
                }
                return Ok(Some(line));
            }
            self.searched = self.buffer.len();
            if self.searched > REPLY_LIMIT {
                return Err(Refusal::Transport("the reply to a watch has no line ends".into()));
            }
            // A reader that has fallen behind still finds data waiting, however late it is.
            let left = (LIFETIME + LIFETIME_MARGIN).saturating_sub(self.opened.elapsed()).max(LIFETIME_MARGIN);
            match transport.within(left, self.body.frame().map(Ok)).await {
                Ok(Some(Ok(frame))) => self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Ok(Some(Err(error))) => return Err(Refusal::Transport(describe(&error))),
                Ok(None) => {
                    self.searched = 0;
                    return Ok(Some(self.buffer.split()).filter(|rest| !rest.is_empty()));
                }
                Err(_) => return Err(Refusal::Timeout(LIFETIME + LIFETIME_MARGIN)),
            }
        }
    }
}
