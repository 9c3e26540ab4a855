//! A view's URL. All views stand side by side below the token, so every link is relative and holds no token.

use std::collections::BTreeMap;

use crate::{
    model::SourceKey,
    view::{filter::Terms, names::full_name},
};

#[derive(Clone, Default)]
pub struct Query {
    /// Empty for the fleet.
    pub view: String,
    values: BTreeMap<String, String>,
}

impl Query {
    pub fn new(view: &str, query: &str) -> Self {
        let values = form_urlencoded::parse(query.as_bytes()).into_owned().filter(|(_, value)| !value.is_empty());
        Self { view: view.into(), values: values.collect() }
    }

    /// Empty if it is not given.
    pub fn get(&self, key: &str) -> &str {
        self.values.get(key).map_or("", String::as_str)
    }

    pub fn terms(&self) -> Terms<'_> {
        let [search, namespace, label, state, members] =
            ["q", "namespace", "label", "state", "members"].map(|key| self.get(key));
        Terms { search, namespace, label, state, members }
    }

    /// This view with some values changed. An empty one is taken away.
    pub fn with(&self, changes: &[(&str, &str)]) -> String {
        let mut values: BTreeMap<&str, &str> = self.values.iter().map(|(key, value)| (&**key, &**value)).collect();
        values.extend(changes.iter().copied());
        link(&self.view, &Vec::from_iter(values))
    }
}

pub fn link(view: &str, values: &[(&str, &str)]) -> String {
    let given = values.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish().replace("%2F", "/") {
        query if query.is_empty() => format!("./{view}"),
        query => format!("./{view}?{query}"),
    }
}

/// The name of a source in a URL. It has the group where the kind alone might not tell.
pub fn source_name(key: &SourceKey) -> String {
    match &*key.kind().group {
        crate::api::GROUP | crate::api::INSTANCE_GROUP => full_name(key),
        group => full_name(key).replacen('/', &format!(".{group}/"), 1),
    }
}

pub fn source_link(key: &SourceKey) -> String {
    link("source", &[("name", &source_name(key))])
}

pub fn member_link(name: &str) -> String {
    link("member", &[("name", name)])
}

pub fn definition_link(name: &str) -> String {
    link("definition", &[("name", name)])
}
