//! The one error of the definition language.

/// Why a definition was refused or an expression failed. Names the resource id, the field and the
/// expression, as far as they apply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
}

impl Error {
    /// An error about `place`, which is a field or a resource.
    pub(super) fn at(place: impl std::fmt::Display, problem: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {problem}") }
    }

    pub(super) fn in_resource(self, id: &str) -> Self {
        Self::at(format_args!("resource {}", excerpt(id)), self)
    }
}

/// A user's text on one line, short enough for a status message.
pub(super) fn excerpt(text: &str) -> String {
    const LENGTH: usize = 200;
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = chars.by_ref().take(LENGTH).collect();
    if chars.next().is_some() {
        line.push_str("...");
    }
    line
}
