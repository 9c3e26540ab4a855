//! Reads from the host the objects that sources take as templates or content.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::contents::queries;
use crate::{
    model::{GroupKind, Meta, Query, Refusal, SourceKey, kind_of},
    runtime::Client,
};

/// The API version, kind, namespace and name.
type TemplateId = (Box<str>, GroupKind, String, String);

#[derive(Default)]
pub struct HostTemplates {
    /// The host's answers to the queries. Many may find the same large object.
    answers: HashMap<Query, Vec<TemplateId>>,
    objects: HashMap<TemplateId, Value>,
}

/// The host would not give the templates of a kind.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the templates of kind {kind} from the host: {why}")]
pub struct Unread {
    kind: GroupKind,
    why: String,
    pub is_forbidden: bool,
}

impl HostTemplates {
    /// What these versions of a source find on the host, and the same with the objects in `files` applied.
    pub async fn read(
        &mut self,
        client: &Client,
        key: &SourceKey,
        versions: &[&Value],
        files: &[Value],
    ) -> Result<(Vec<Value>, Vec<Value>), Unread> {
        let mut found = BTreeSet::new();
        let mut on_host = Vec::new();
        // The second round reads what the workloads of the first one name.
        for _ in 0..2 {
            let known: Vec<Value> = on_host.into_iter().chain(files.iter().cloned()).collect();
            for query in versions.iter().flat_map(|source| queries(source, key, &known)) {
                found.extend(self.ask(client, query).await?);
            }
            on_host = found.iter().filter_map(|id| self.objects.get(id)).cloned().collect();
        }
        let identity = |object: &Value| (kind_of(object), object.namespace().to_owned(), object.name().to_owned());
        let replaced: BTreeSet<(GroupKind, String, String)> = files.iter().map(identity).collect();
        let kept = on_host.iter().filter(|object| !replaced.contains(&identity(object)));
        let with_files = kept.chain(files).cloned().collect();
        Ok((on_host, with_files))
    }

    async fn ask(&mut self, client: &Client, query: Query) -> Result<Vec<TemplateId>, Unread> {
        if let Some(known) = self.answers.get(&query) {
            return Ok(known.clone());
        }
        let failed = |refusal: Refusal| Unread {
            kind: query.kind.clone(),
            why: refusal.to_string(),
            is_forbidden: refusal.code() == Some(403),
        };
        let resources = client.discover(&query.kind.group).await.map_err(failed)?;
        let found =
            match resources.iter().find(|resource| resource.kind == query.kind && resource.version == query.version) {
                Some(resource) => client.list(resource, &query).await.map_err(failed)?,
                None => Vec::new(),
            };
        let mut ids = Vec::new();
        for object in found {
            let id = (query.version.clone(), query.kind.clone(), object.namespace().into(), object.name().into());
            self.objects.insert(id.clone(), object);
            ids.push(id);
        }
        self.answers.insert(query, ids.clone());
        Ok(ids)
    }
}
