//! Reads all pages of a list. Each page is sized by the bytes and the time that the one before it took.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{
    budget::{Charge, MemoryAccount, Use},
    depth::truncate_depth,
    incoming::Incoming,
    page::{PATIENCE, Page, Part},
    pool::STREAM_WINDOW,
    request::Request,
    transport::Transport,
};
use crate::model::{Query, Refusal, Resource, encode};

/// Objects in the first page, and the most in any.
const FIRST_PAGE: usize = 128;
const LARGEST_PAGE: usize = 4000;
/// The server holds a whole page in memory, and cuts it off after a minute.
const PAGE_BYTES: usize = 8 << 20;
const PAGE_TIME: Duration = Duration::from_secs(10);

/// What to list or follow.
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

impl Watch {
    /// Whole objects in all namespaces.
    pub fn all(resource: Resource) -> Self {
        Self { resource, namespace: "".into(), name: None, labels: String::new(), metadata_only: false }
    }

    pub fn of(resource: &Resource, query: &Query) -> Self {
        let (namespace, name, labels) = (query.namespace.clone(), query.name.clone(), query.selector.to_string());
        Self { resource: resource.clone(), namespace, name, labels, metadata_only: query.names_only }
    }

    pub(super) fn path(&self, parameters: &str) -> String {
        let escaped = |name: &str| name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        let by_name = |name: &str| format!("&fieldSelector={}", encode(&format!("metadata.name={}", escaped(name))));
        let by_labels = (!self.labels.is_empty()).then(|| format!("&labelSelector={}", encode(&self.labels)));
        let selection: String = by_labels.into_iter().chain(self.name.as_deref().map(by_name)).collect();
        format!("{}?{parameters}{selection}", self.resource.collection(&self.namespace))
    }
}

/// A list in progress. It may give an object twice.
pub struct List {
    transport: Transport,
    what: Watch,
    account: Option<MemoryAccount>,
    charge: Option<Charge>,
    /// The size of the next page.
    limit: usize,
    token: Option<String>,
    page: Option<Reading>,
    /// Set at the end.
    version: Option<String>,
}

struct Reading {
    page: Page,
    asked: Instant,
    items: usize,
    bytes: usize,
}

impl List {
    pub(super) fn new(transport: Transport, what: Watch, account: Option<MemoryAccount>) -> Self {
        Self { transport, what, account, charge: None, limit: FIRST_PAGE, token: None, page: None, version: None }
    }

    /// `None` once the list is complete.
    pub async fn next(&mut self) -> Result<Option<Value>, Refusal> {
        while self.version.is_none() {
            let reading = match &mut self.page {
                Some(reading) => reading,
                None => {
                    let reading = Box::pin(self.ask()).await?;
                    self.page.insert(reading)
                }
            };
            match reading.page.next().await {
                Ok(Part::Item(item)) => {
                    (reading.items, reading.bytes) = (reading.items + 1, reading.bytes + item.len());
                    return read_item(&item, &self.what.resource).map(Some);
                }
                Ok(Part::End(position)) => {
                    self.limit = reading.next_limit();
                    self.token = position.token.filter(|token| !token.is_empty());
                    self.version = self.token.is_none().then(|| position.resource_version.unwrap_or_default());
                }
                // It was getting on, and was too large for the link. The same page would fail for ever.
                Err(_) if reading.items > 0 && reading.items < self.limit && reading.asked.elapsed() > PAGE_TIME => {
                    self.limit = reading.next_limit();
                }
                Err(refusal) => return Err(refusal),
            }
            self.page = None;
        }
        self.charge = None;
        Ok(None)
    }

    /// The resourceVersion of a complete list.
    pub(super) fn version(&self) -> &str {
        self.version.as_deref().unwrap_or_default()
    }

    async fn ask(&mut self) -> Result<Reading, Refusal> {
        if let (Some(account), None) = (&self.account, &self.charge) {
            self.charge = Some(account.charge(Use::List, STREAM_WINDOW).await);
        }
        let onwards = self.token.as_ref().map(|token| format!("&continue={}", encode(token))).unwrap_or_default();
        let request = Request::get(self.what.path(&format!("limit={}", self.limit)) + &onwards);
        let request = if self.what.metadata_only { request.metadata_of_items_only() } else { request };
        let (asked, body) = (Instant::now(), self.transport.open(request.deadline(PATIENCE).compressed()).await?);
        let page = Page::new(Incoming::new(self.transport.clone(), body, self.account.clone()));
        Ok(Reading { page, asked, items: 0, bytes: 0 })
    }
}

impl Reading {
    fn next_limit(&self) -> usize {
        let by_bytes = PAGE_BYTES as f64 / self.bytes.max(1) as f64;
        let by_time = PAGE_TIME.div_duration_f64(self.asked.elapsed());
        ((self.items.max(1) as f64 * by_bytes.min(by_time)) as usize).clamp(1, LARGEST_PAGE)
    }
}

/// Items of a list come without `apiVersion` and `kind`, so these are added.
pub(super) fn read_item(item: &[u8], resource: &Resource) -> Result<Value, Refusal> {
    let mut object = truncate_depth(item).map_err(|_| Refusal::Transport("the reply could not be read".into()))?;
    if let Value::Object(fields) = &mut object {
        fields.insert("apiVersion".into(), resource.api_version().into());
        fields.insert("kind".into(), (*resource.kind.kind).into());
    }
    Ok(object)
}
