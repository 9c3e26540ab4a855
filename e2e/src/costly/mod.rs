//! Sources and definitions that are small, or at least storable, and cost far more than their size.

mod generated;
mod shapes;

use serde_json::{Value, json};

pub use self::generated::generate;
pub use self::shapes::*;
use crate::{Scenario, Source, condition, items, merged, text};

/// The name of every costly source and definition.
const NAME: &str = "costly";
/// What a source may be refused for.
const CLEAR_REASONS: [&str; 3] = ["TooLarge", "RenderFailed", "DefinitionInvalid"];

/// One costly thing.
pub struct Costly {
    /// What it is, in a few words.
    pub what: String,
    /// Objects on the host that it reads.
    templates: Vec<Value>,
    /// A `FederatedResource`'s spec, or a definition's `resources`.
    spec: Value,
}

/// How fedsync has dealt with it.
#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    /// Every copy is written.
    Served,
    /// It is not, for this reason and in these words.
    Refused(String, String),
}

impl Fate {
    /// Whether it was served, or refused for its own fault, in words that fit on a screen.
    pub fn is_clear(&self) -> bool {
        match self {
            Self::Served => true,
            Self::Refused(reason, words) => CLEAR_REASONS.contains(&&**reason) && (10..2000).contains(&words.len()),
        }
    }
}

impl Costly {
    fn source(what: String, spec: Value) -> Self {
        Self { what, templates: Vec::new(), spec }
    }

    fn is_definition(&self) -> bool {
        self.spec.is_array()
    }

    /// Stores it on the host. A definition gets its instance in [`Self::fate`].
    pub fn create(&self, s: &Scenario) {
        self.templates.iter().for_each(|template| drop(s.host.create(template.clone())));
        let placed = json!({"placement": {"clusterSelector": {}}});
        let (kind, spec) = match self.is_definition() {
            true => {
                let schema = json!({"apiVersion": "v1", "group": s.group(), "kind": "Costly", "spec": {"size": "integer | default=1"}});
                ("FederatedDefinition", json!({"schema": schema, "resources": self.spec, "federation": placed}))
            }
            false => ("FederatedResource", merged(placed, self.spec.clone())),
        };
        s.host.create(crate::manifest("fedsync.io/v1alpha1", kind, NAME, json!({"spec": spec})));
    }

    /// `None` while fedsync is at work on it.
    pub fn fate(&self, s: &Scenario) -> Option<Fate> {
        let refused = |it: &Value| Fate::Refused(text(&it["reason"]).into(), text(&it["message"]).into());
        if self.is_definition() {
            let definition = s.host.get("FederatedDefinition", NAME);
            let ready = condition(&definition, "Ready");
            if ready["status"] != "True" {
                return CLEAR_REASONS.contains(&text(&ready["reason"])).then(|| refused(ready));
            }
            if !self.handle(s).exists() {
                s.host.create(crate::manifest(&format!("{}/v1", s.group()), "Costly", NAME, json!({"spec": {}})));
            }
        }
        let source = self.handle(s).get();
        let is_over = |entry: &Value| matches!(text(&entry["state"]), "Synced" | "Failed" | "Retrying");
        match condition(&source, "Synced") {
            synced if synced["status"] == "True" => Some(Fate::Served),
            synced if synced["status"] == "False" && items(&source["status"]["clusters"]).iter().all(is_over) => {
                Some(refused(synced))
            }
            _ => None,
        }
    }

    /// Deletes it. Returns whether it and its copies are gone; if not, call again.
    pub fn remove(&self, s: &Scenario) -> bool {
        let definition = s.host.find("FederatedDefinition", NAME);
        let is_served = definition.as_ref().is_some_and(|it| condition(it, "Ready")["status"] == "True");
        if (is_served || !self.is_definition()) && self.handle(s).exists() {
            self.handle(s).delete();
            return false;
        }
        s.host.delete("FederatedDefinition", NAME);
        self.templates.iter().for_each(|it| s.host.delete("ConfigMap", text(&it["metadata"]["name"])));
        definition.is_none()
    }

    fn handle(&self, s: &Scenario) -> Source {
        let kind = if self.is_definition() { format!("{}/v1/Costly", s.group()) } else { "FederatedResource".into() };
        Source::new(&s.host, &kind, NAME)
    }
}
