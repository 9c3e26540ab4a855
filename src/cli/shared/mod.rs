//! What several subcommands need: the host, names for its objects, files, and the terminal.

pub mod copies;
pub mod credentials;
pub mod files;
pub mod host;
pub mod kinds;
pub mod selector;
pub mod sources;
pub mod target;
pub mod terminal;
