//! Counts, ages, lists and shell words, as people read them.

pub use crate::source::names::quoted;
use jiff::Timestamp;

/// How long ago, as kubectl puts it: `45s`, `12m`, `3h`, `9d`.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    match (now.as_second() - since.as_second()).max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// `1 source`, `2 sources`, `3 copies`.
pub fn count(number: usize, noun: &str) -> String {
    match (number, noun) {
        (1, _) => format!("1 {noun}"),
        _ if let Some(stem) = noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e'])) => {
            format!("{number} {stem}ies")
        }
        _ => format!("{number} {noun}s"),
    }
}

/// `a, b and 7 more`.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>, limit: usize) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(limit).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_word_is_one_inert_argument() {
        assert_eq!(quoted("system:serviceaccount:a:b"), "system:serviceaccount:a:b");
        assert_eq!(quoted("a'; $(b)"), r"'a'\''; $(b)'");
        assert_eq!(quoted(""), "''");
    }
}
