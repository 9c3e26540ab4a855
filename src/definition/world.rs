//! What a graph walk asks of a member, and what it reports at its end.

use serde_json::Value;

use super::Error;
use crate::model::Hash;

/// One wanted object.
#[derive(Clone, Debug, PartialEq)]
pub struct Emit<'a> {
    /// The resource id; `outer.inner` inside a nested definition. A `forEach` repeats it.
    pub id: &'a str,
    /// Has `apiVersion`, `kind` and `metadata.name`. Without a namespace it belongs in the
    /// instance's. A child of a nested instance in another namespace is given that namespace
    /// whatever its kind, since only the member knows which kinds are cluster-scoped.
    pub manifest: Value,
    /// The longest chain of dependencies below it.
    pub depth: u16,
    /// Whether some expression reads its live object.
    pub read: bool,
}

/// Objects that the graph reads but does not write. Exactly one of `name` and `selector` is set.
#[derive(Clone, Debug, PartialEq)]
pub struct External {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub selector: Option<Value>,
}

/// A member's answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer<T> {
    Known(T),
    /// Not known yet, and why.
    Waiting(String),
    /// It belongs in a namespace, and none is chosen. What depends on it is left out with it.
    NoNamespace,
    /// The world has recorded why. The evaluation only lists the dependants that this holds back.
    Failed,
}

/// One member, as a graph sees it.
pub trait World {
    /// Hands over one wanted object. With `read`, answers its live copy once that holds this
    /// content; without, `Known(Null)`.
    fn emit(&mut self, object: Emit<'_>) -> Answer<Value>;

    /// The matching live objects, sorted (by name: none or one). The world defaults and confines
    /// the namespace.
    fn external(&mut self, id: &str, reference: &External) -> Answer<Vec<Value>>;
}

/// How a walk ended. The emitted objects are all that is wanted only if nothing waits or failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evaluation {
    /// Resources not emitted yet, and what they wait for.
    pub waiting: Vec<String>,
    pub errors: Vec<Error>,
    /// Each `readyWhen` that does not hold.
    pub unready: Vec<String>,
    /// The objects that fail one: each a resource's id, and a position among its objects.
    pub unmet: Vec<(String, usize)>,
    /// The status tree without its unresolved fields; `None` if nothing is left.
    pub outputs: Option<Value>,
    /// The name and value of each thing that was read in the member and decides which objects are made.
    pub inputs: Vec<(Hash, Hash)>,
}

#[cfg(test)]
impl Evaluation {
    /// Whether every resource was either emitted or excluded.
    pub fn is_complete(&self) -> bool {
        self.waiting.is_empty() && self.errors.is_empty()
    }
}
