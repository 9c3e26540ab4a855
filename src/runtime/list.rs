//! Reads all pages of a list.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{depth::truncate_depth, request::Reply};
use crate::model::{Meta, Query, Refusal, Resource, encode};

/// Objects per page of a list. Smaller pages cost the server more, and larger ones our memory: a page is held
/// several times over while it is read, by all members at once after a start, and the allocator keeps that peak.
pub const PAGE: u32 = 200;

/// A gateway's reply that lacks any of these would read as "there are none", and copies would be deleted for it.
#[derive(Deserialize)]
pub(super) struct Page {
    #[serde(rename = "kind")]
    _kind: String,
    pub metadata: Position,
    /// They stay text until their turn, since a parsed page is many times as large. Some servers write none as null.
    #[serde(deserialize_with = "Option::deserialize")]
    pub items: Option<Vec<Box<RawValue>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Position {
    #[serde(rename = "continue")]
    token: Option<String>,
    pub resource_version: Option<String>,
}

impl Page {
    pub fn read(reply: &Reply) -> Result<Self, Refusal> {
        // serde's own message may quote the reply.
        serde_json::from_slice(&reply.body)
            .map_err(|_| Refusal::Transport("the reply to a list request is not a list".into()))
    }

    /// The path of the page after this one, given that of the first.
    pub fn next(&self, first: &str) -> Option<String> {
        let token = self.metadata.token.as_ref().filter(|token| !token.is_empty())?;
        Some(format!("{first}&continue={}", encode(token)))
    }
}

/// The parameters that choose objects, each with a leading `&`.
pub(super) fn selection(labels: &str, name: Option<&str>) -> String {
    let escaped = |name: &str| name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
    let by_name = name.map(|name| format!("&fieldSelector={}", encode(&format!("metadata.name={}", escaped(name)))));
    let by_labels = (!labels.is_empty()).then(|| format!("&labelSelector={}", encode(labels)));
    by_labels.into_iter().chain(by_name).collect()
}

pub(super) async fn list<F: Future<Output = Result<Reply, Refusal>>>(
    get: impl Fn(String) -> F,
    resource: &Resource,
    query: &Query,
) -> Result<Vec<Value>, Refusal> {
    let chosen = selection(&query.selector.to_string(), query.name.as_deref());
    let first = format!("{}?limit={PAGE}{chosen}", resource.collection(&query.namespace));
    let (mut objects, mut next) = (Vec::new(), Some(first.clone()));
    while let Some(path) = next {
        let page = Page::read(&get(path).await?)?;
        next = page.next(&first);
        for item in page.items.into_iter().flatten() {
            let mut object = read_item(&item, resource)?;
            if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                metadata.remove("managedFields");
            }
            objects.push(object);
        }
    }
    objects.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
    Ok(objects)
}

/// Items of a list come without `apiVersion` and `kind`, so these are added.
pub(super) fn read_item(item: &RawValue, resource: &Resource) -> Result<Value, Refusal> {
    let mut object = truncate_depth(item).map_err(|_| Refusal::Transport("the reply could not be read".into()))?;
    if let Value::Object(fields) = &mut object {
        fields.insert("apiVersion".into(), resource.api_version().into());
        fields.insert("kind".into(), (*resource.kind.kind).into());
    }
    Ok(object)
}
