//! All that is lost on the way, or will behave differently.

use std::fmt::Display;

use crate::cli::shared::files::Manifest;

#[derive(Debug, Default)]
pub struct Report {
    pub lines: Vec<String>,
    /// How many objects were left out.
    pub failures: usize,
}

impl Report {
    pub fn note(&mut self, text: impl Display) {
        self.lines.push(format!("note: {text}"));
    }

    /// It is converted, but will not behave quite as it did.
    pub fn warn(&mut self, about: &Manifest, text: impl Display) {
        self.lines.push(format!("warning: {}: {text}", about.title()));
    }

    pub fn fail(&mut self, about: &Manifest, why: impl Display) {
        self.lines.push(format!("not converted: {}: {why}", about.title()));
        self.failures += 1;
    }
}

/// Why an object that KubeFed never acted on is left out.
pub fn ignored(why: impl Display) -> String {
    format!("KubeFed ignored it: {why}")
}
