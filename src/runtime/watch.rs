//! Lists a collection, then follows it.

use std::{borrow::Cow, collections::VecDeque, sync::OnceLock, task::Poll, time::Duration};

use futures::{Stream, StreamExt, stream::BoxStream};
use kube::{
    Api,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
    runtime::watcher,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    list::{PAGE, name_selector, read_item},
    refusals::{refusal, timed_out},
};
use crate::model::{Refusal, Resource};

/// How long one page of a list may take.
const PAGE_DEADLINE: Duration = Duration::from_secs(30);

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

pub(super) fn watch(client: kube::Client, watch: &Watch) -> BoxStream<'static, Event> {
    if watch.metadata_only { events::<true>(client, watch) } else { events::<false>(client, watch) }
}

fn events<const METADATA: bool>(client: kube::Client, watch: &Watch) -> BoxStream<'static, Event> {
    let resource = watch.resource.clone();
    let kind = ApiResource {
        group: resource.kind.group.to_string(),
        version: resource.version.to_string(),
        api_version: resource.api_version(),
        kind: resource.kind.kind.to_string(),
        plural: resource.plural.to_string(),
    };
    let api: Api<Json<METADATA>> = if resource.namespaced && !watch.namespace.is_empty() {
        Api::namespaced_with(client, &crate::model::encode(&watch.namespace), &kind)
    } else {
        Api::all_with(client, &kind)
    };
    let mut config = watcher::Config::default().page_size(PAGE);
    config.label_selector = Some(watch.labels.clone()).filter(|labels| !labels.is_empty());
    config.field_selector = watch.name.as_deref().map(name_selector);

    let start = Some((read_ahead(watcher(api, config).boxed()).boxed(), resource, true));
    futures::stream::unfold(start, |state| async move {
        let (mut events, resource, mut listing) = state?;
        let event = loop {
            let next = if listing {
                match tokio::time::timeout(PAGE_DEADLINE, events.next()).await {
                    Ok(next) => next,
                    Err(_) => break Event::Failed(timed_out(PAGE_DEADLINE)),
                }
            } else {
                events.next().await
            };
            break match next? {
                Ok(watcher::Event::Init) => Event::Listing,
                Ok(watcher::Event::InitApply(object)) => object.event(&resource, Event::Listed),
                Ok(watcher::Event::InitDone) => Event::Synced,
                Ok(watcher::Event::Apply(object)) => object.event(&resource, Event::Changed),
                Ok(watcher::Event::Delete(object)) => object.event(&resource, Event::Deleted),
                // The position is too old. The watcher lists again by itself.
                Err(watcher::Error::WatchError(status)) if status.code == 410 && !listing => continue,
                Err(error) => Event::Failed(watch_refusal(error)),
            };
        };
        match event {
            Event::Failed(_) => return Some((event, None)),
            Event::Listing => listing = true,
            Event::Synced => listing = false,
            _ => {}
        }
        Some((event, Some((events, resource, listing))))
    })
    .boxed()
}

/// Asks for the next page of a list while this one is worked through, so that server and client overlap.
fn read_ahead<K>(mut events: BoxStream<'static, Item<K>>) -> impl Stream<Item = Item<K>> {
    let mut ready = VecDeque::new();
    futures::stream::poll_fn(move |context| {
        while ready.len() <= PAGE as usize && matches!(ready.back(), None | Some(Ok(watcher::Event::InitApply(_)))) {
            match events.poll_next_unpin(context) {
                Poll::Ready(Some(event)) => ready.push_back(event),
                other if ready.is_empty() => {
                    ready.shrink_to(1);
                    return other;
                }
                _ => break,
            }
        }
        Poll::Ready(ready.pop_front())
    })
}

type Item<K> = watcher::Result<watcher::Event<K>>;

fn watch_refusal(error: watcher::Error) -> Refusal {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => refusal(error),
        WatchError(status) => refusal(kube::Error::Api(status)),
        NoResourceVersion => Refusal::Http { code: 405, body: "the kind cannot be watched".into(), retry_after: None },
    }
}

/// Any object, however malformed. It stays text until its turn, since a parsed page is many times as large.
/// For that, an event must name its `type` before its `object`, as API servers do.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "Box<RawValue>")]
struct Json<const METADATA: bool> {
    text: Box<RawValue>,
    /// The watcher asks for it only after the list.
    meta: OnceLock<Box<ObjectMeta>>,
}

#[derive(Deserialize)]
struct Versioned {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

impl<const METADATA: bool> Json<METADATA> {
    fn event(self, resource: &Resource, event: fn(Value) -> Event) -> Event {
        read_item(&self.text, resource).map_or_else(Event::Failed, event)
    }
}

impl<const METADATA: bool> From<Box<RawValue>> for Json<METADATA> {
    fn from(text: Box<RawValue>) -> Self {
        Self { text, meta: OnceLock::new() }
    }
}

impl<const METADATA: bool> kube::Resource for Json<METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(kind: &ApiResource) -> Cow<'_, str> {
        kind.kind.as_str().into()
    }

    fn group(kind: &ApiResource) -> Cow<'_, str> {
        kind.group.as_str().into()
    }

    fn version(kind: &ApiResource) -> Cow<'_, str> {
        kind.version.as_str().into()
    }

    fn plural(kind: &ApiResource) -> Cow<'_, str> {
        kind.plural.as_str().into()
    }

    fn metadata_api() -> bool {
        METADATA
    }

    fn meta(&self) -> &ObjectMeta {
        self.meta.get_or_init(|| {
            let resource_version =
                serde_json::from_str::<Versioned>(self.text.get()).ok().map(|it| it.metadata.resource_version);
            Box::new(ObjectMeta { resource_version, ..ObjectMeta::default() })
        })
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.meta = OnceLock::from(Box::new(self.meta().clone()));
        self.meta.get_mut().expect("it has just been set")
    }
}
