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
struct ListPage<'a> {
    #[serde(rename = "kind")]
    _kind: String,
    metadata: Position,
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Position {
    #[serde(rename = "continue")]
    token: Option<String>,
}

pub(super) async fn list<F: Future<Output = Result<Reply, Refusal>>>(
    get: impl Fn(String) -> F,
    resource: &Resource,
    query: &Query,
) -> Result<Vec<Value>, Refusal> {
    let mut path = format!("{}?limit={PAGE}", resource.collection(&query.namespace));
    let selector = query.selector.to_string();
    if !selector.is_empty() {
        path += &format!("&labelSelector={}", encode(&selector));
    }
    if let Some(name) = &query.name {
        path += &format!("&fieldSelector={}", encode(&name_selector(name)));
    }
    let mut objects = Vec::new();
    let mut next = Some(path.clone());
    while let Some(page) = next {
        let reply = get(page).await?;
        // serde's own message may quote the reply.
        let page: ListPage<'_> = serde_json::from_slice(&reply.body)
            .map_err(|_| Refusal::Transport("the reply to a list request is not a list".into()))?;
        for item in page.items {
            let mut object = read_item(item, resource)?;
            if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                metadata.remove("managedFields");
            }
            objects.push(object);
        }
        let token = page.metadata.token.filter(|token| !token.is_empty());
        next = token.map(|token| format!("{path}&continue={}", encode(&token)));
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

pub(super) fn name_selector(name: &str) -> String {
    format!("metadata.name={}", name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\="))
}
