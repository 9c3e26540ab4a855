//! The UID of an object. One is kept for each copy, so it takes no memory of its own.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Uid {
    /// As kube-apiserver writes them: in lower case, with hyphens.
    Packed(uuid::Uuid),
    /// Other servers may send any text.
    Text(Box<str>),
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        let is_spelt_so = |uuid: &uuid::Uuid| uuid.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()) == text;
        uuid::Uuid::try_parse(text).ok().filter(is_spelt_so).map_or_else(|| Self::Text(text.into()), Self::Packed)
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Packed(uuid) => uuid.hyphenated().fmt(f),
            Self::Text(text) => f.write_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_reads_back_as_it_was() {
        let usual = "27683dd5-74a4-4e38-a300-693f0c1b2a9e";
        for text in [usual, &usual.to_uppercase(), &usual.replace('-', ""), "uid-7", ""] {
            let uid = Uid::from(text);
            assert_eq!((uid.to_string(), matches!(uid, Uid::Packed(_))), (text.into(), text == usual));
        }
    }
}
