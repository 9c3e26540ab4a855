//! One watch of an inventory. It finds its kind again whenever the host does not serve it.

use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use serde_json::json;

use super::formats::Format;
use crate::{
    api::LabelSelector,
    model::{Refusal, Resource},
    runtime::{Client, Event, Watch, follow},
};

/// How often a kind that is not served is looked for. That takes no right to watch CRDs.
const REDISCOVERY: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct InventoryFeed {
    pub format: Format,
    pub namespace: String,
    pub selector: LabelSelector,
}

impl InventoryFeed {
    /// Never ends. A kind that the host's discovery does not have fails with 404.
    pub fn follow(self, client: Client) -> BoxStream<'static, Event> {
        let following = Following { feed: self, client, events: None, has_tried: false };
        futures::stream::unfold(following, async |mut it| Some((it.next().await, it))).boxed()
    }

    /// Such as `Cluster.cluster.x-k8s.io in the namespace fleet`.
    pub fn describe(&self) -> String {
        let (group, kind) = self.format.kind();
        format!("{} in the namespace {}", crate::model::GroupKind::new(group, kind), self.namespace)
    }

    async fn find(&self, client: &Client) -> Result<Watch, Refusal> {
        let resource = match self.format.kind() {
            ("", _) => Some(Resource::secrets()),
            (group, kind) => client.discover(group).await?.into_iter().find(|it| it.kind.is(group, kind)),
        };
        let status = json!({"kind": "Status", "message": "the host does not serve this kind; its CRD is awaited"});
        let resource =
            resource.ok_or(Refusal::Http { code: 404, body: status.to_string().into(), retry_after: None })?;
        let terms = [self.format.selector().into(), self.selector.to_string()];
        let labels = Vec::from_iter(terms.into_iter().filter(|term| !term.is_empty())).join(",");
        Ok(Watch { namespace: self.namespace.as_str().into(), labels, ..Watch::all(resource) })
    }
}

struct Following {
    feed: InventoryFeed,
    client: Client,
    events: Option<BoxStream<'static, Event>>,
    has_tried: bool,
}

impl Following {
    async fn next(&mut self) -> Event {
        loop {
            if let Some(events) = &mut self.events {
                match events.next().await {
                    // The version may be gone, and another be served.
                    Some(Event::Failed(refusal)) if refusal.code() == Some(404) => {
                        self.events = None;
                        return Event::Failed(Refusal::Transport(format!("the list answers 404: {refusal}")));
                    }
                    Some(event) => return event,
                    None => self.events = None,
                }
            }
            if std::mem::replace(&mut self.has_tried, true) {
                tokio::time::sleep(REDISCOVERY).await;
            }
            match self.feed.find(&self.client).await {
                Ok(watch) => self.events = Some(follow(self.client.clone(), watch, |_, _| {})),
                Err(refusal) => return Event::Failed(refusal),
            }
        }
    }
}
