//! The public surface in the host: custom resources, annotations and reasons.

pub mod agent;
mod content;
mod copies;
mod crds;
mod definition;
mod history;
mod inventory;
pub mod marks;
mod member;
mod objects;
mod reason;
mod schema;
mod selector;
mod source;
mod status;

pub use content::*;
pub use copies::*;
pub use crds::*;
pub use definition::*;
pub use history::*;
pub use inventory::*;
pub use member::*;
pub use objects::*;
pub use reason::*;
pub use selector::*;
pub use source::*;
pub use status::*;

/// The API group of fedsync's own kinds.
pub const GROUP: &str = "fedsync.io";
/// The version of fedsync's own kinds.
pub const VERSION: &str = "v1alpha1";

/// The API group of a definition's kind, unless it names another.
pub const INSTANCE_GROUP: &str = "apps.fedsync.io";
pub const MEMBER_CLUSTER: &str = "MemberCluster";
pub const MEMBER_INVENTORY: &str = "MemberInventory";
pub const FEDERATED_DEFINITION: &str = "FederatedDefinition";
/// What `status.rollout.stage` calls the members that match no stage.
pub const REST: &str = "(rest)";

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
