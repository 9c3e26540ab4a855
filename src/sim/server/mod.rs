//! A model of an API server, with what the rules of ownership and deletion rest on.
//!
//! It has no schemas: any field is accepted, lists are atomic, and a `value` of `bad` is invalid.

mod admission;
mod fields;
mod http;
mod object;
mod routes;
mod store;
mod watch;

pub use self::{
    http::{Request, Response},
    object::{Key, Object, Write},
    routes::serve,
    store::{Backup, OWN_NAMESPACE, Store},
};
