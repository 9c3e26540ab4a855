//! Reads the templates that one query finds. An object that many queries find is fetched and kept once.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::{
    api::agent::is_agents_namespace,
    model::{Extent, Failure, Meta, Query, Refusal, Resource, WeakMap, drop_managed_fields},
    render::{TemplateObject, check_memory},
    runtime::{Budget, Charge, Client, Room, Watch},
};

/// The most that one query may hold, in bytes: all that a source may render to.
const SIZE_LIMIT: usize = 256 << 20;

/// The inner error is for what was found, and is too large.
pub type Read = Result<Result<Vec<Arc<Found>>, Failure>, Refusal>;

/// One template, as a list gave it.
pub struct Found {
    version: Box<str>,
    pub object: Arc<TemplateObject>,
    /// About the length of its JSON.
    bytes: usize,
    _charge: Option<Charge>,
}

/// By UID, the templates of one kind that are in memory. Clones share them.
#[derive(Clone, Default)]
pub struct KnownTemplates(Arc<WeakMap<Box<str>, Found>>);

impl Found {
    pub fn id(&self) -> (&str, &str) {
        (self.object.uid(), &self.version)
    }
}

impl KnownTemplates {
    pub async fn read(&self, client: &Client, resource: &Resource, query: &Query, budget: &Budget) -> Read {
        // What a selector finds may be large, and known from another selector.
        let mut metadata_only = query.name.is_none() && !self.0.is_unused();
        'list: loop {
            let mut list = client.list_each(Watch { metadata_only, ..Watch::of(resource, query) }, None);
            let (mut all, mut room) = (BTreeMap::new(), Room::default());
            while let Some(object) = list.next().await? {
                // An agent can give its reports any label.
                if query.namespace.is_empty() && is_agents_namespace(object.namespace()) && query.kind.is("", "Secret")
                {
                    continue;
                }
                if metadata_only && self.get(&object).is_none() {
                    metadata_only = false;
                    continue 'list;
                }
                match self.take(object, query, &mut room, budget) {
                    Ok(found) => all.insert(found.object.key().clone(), found),
                    Err(failure) => return Ok(Err(failure)),
                };
            }
            return Ok(Ok(all.into_values().collect()));
        }
    }

    /// The template that `object` is, made unless this version of it is known.
    pub fn take(
        &self,
        mut object: Value,
        query: &Query,
        room: &mut Room,
        budget: &Budget,
    ) -> Result<Arc<Found>, Failure> {
        if let Some(found) = self.get(&object) {
            return room.count(query, found.bytes, SIZE_LIMIT).map(|()| found);
        }
        drop_managed_fields(&mut object);
        let Extent { bytes, tree, .. } = Extent::of(&object);
        check_memory(&format!("the template {:?}", object.name()), tree, budget.limits().object)?;
        let _charge = room.take(query, bytes, SIZE_LIMIT, budget)?;
        let (version, template) = (object.resource_version().into(), Arc::new(TemplateObject::new(&object)));
        let found = Arc::new(Found { version, object: template, bytes, _charge });
        self.0.insert(object.uid().into(), &found);
        Ok(found)
    }

    fn get(&self, object: &Value) -> Option<Arc<Found>> {
        self.0.get(&object.uid().into()).filter(|found| *found.version == *object.resource_version())
    }
}
