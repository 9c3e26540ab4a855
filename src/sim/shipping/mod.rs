//! One more source, whose releases go through stages, are rolled back and meet freezes. It has scripts and an oracle of
//! its own, and shares the servers, the troubles and the process with the rest.

mod app;
mod oracle;
mod people;
mod scripts;

pub use self::{
    app::{App, Shipping},
    oracle::{check_at_rest, check_gone, check_shipped, judge},
    people::{Step, act},
    scripts::{STORIES, walk},
};
