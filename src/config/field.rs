//! Reads typed values out of the config file, with errors that name the line and the key.

use std::{ops::RangeInclusive, time::Duration};

use super::{
    Error, parse_duration, scalar,
    yaml::{Node, YamlValue},
};

/// A value, and the path of keys that leads to it.
#[derive(Clone)]
pub struct Field<'a> {
    node: &'a Node,
    path: String,
    pub line: usize,
}

/// A map whose keys are all known.
pub struct Section<'a> {
    field: Field<'a>,
    entries: Vec<(&'a str, Field<'a>)>,
}

impl<'a> Field<'a> {
    pub fn root(node: &'a Node) -> Self {
        Self { node, path: String::new(), line: node.line }
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error { key: self.path.clone(), ..Error::at(self.line, message) }
    }

    pub fn is_null(&self) -> bool {
        self.node.is_null()
    }

    pub fn section(&self, known: &[&str]) -> Result<Section<'a>, Error> {
        let entries = self.entries()?;
        let Some((key, field)) = entries.iter().find(|(key, _)| !known.contains(key)) else {
            return Ok(Section { field: self.clone(), entries });
        };
        Err(field.error(match known.iter().find(|known| letters(known) == letters(key)) {
            _ if !key.is_ascii() => format!("unknown key, with a character that is not ASCII: {key:?}"),
            Some(meant) => format!("unknown key; did you mean {meant}?"),
            None => format!("unknown key; the keys here are {}", known.join(", ")),
        }))
    }

    pub fn entries(&self) -> Result<Vec<(&'a str, Self)>, Error> {
        let YamlValue::Map(entries) = &*self.node.content else { return Err(self.expected("keys and values")) };
        let dot = if self.path.is_empty() { "" } else { "." };
        let path = |key: &str| format!("{}{dot}{key}", self.path);
        Ok(entries
            .iter()
            .map(|entry| (entry.key.as_str(), Self { node: &entry.value, path: path(&entry.key), line: entry.line }))
            .collect())
    }

    pub fn items(&self) -> Result<Vec<Self>, Error> {
        let YamlValue::List(items) = &*self.node.content else { return Err(self.expected("a list")) };
        let item =
            |(index, node): (usize, &'a Node)| Self { node, path: format!("{}[{index}]", self.path), line: node.line };
        Ok(items.iter().enumerate().map(item).collect())
    }

    /// Reads each item of a list.
    pub fn list<T>(&self, read: impl Fn(&Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        self.items()?.iter().map(read).collect()
    }

    /// Any scalar, as typed.
    pub fn text(&self) -> Result<&'a str, Error> {
        self.node.text().filter(|_| !self.is_null()).ok_or_else(|| self.expected("a single value"))
    }

    pub fn boolean(&self) -> Result<bool, Error> {
        let text = self.text()?;
        scalar::boolean(text).ok_or_else(|| self.error(format!("expected true or false, found {text:?}")))
    }

    /// The value that the text stands for.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Error> {
        let text = self.text()?.trim();
        choices.iter().find(|(word, _)| *word == text).map(|(_, value)| *value).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            self.error(format!("expected {}, found {text:?}", words.join(" or ")))
        })
    }

    pub fn number(&self, range: RangeInclusive<f64>) -> Result<f64, Error> {
        self.decimal()?.filter(|number| range.contains(number)).ok_or_else(|| self.outside("a number", &range))
    }

    pub fn integer(&self, range: RangeInclusive<u32>) -> Result<u32, Error> {
        let range = f64::from(*range.start())..=f64::from(*range.end());
        let whole = self.decimal()?.filter(|number| number.fract() == 0.0 && range.contains(number));
        whole.map(|number| number as u32).ok_or_else(|| self.outside("a whole number", &range))
    }

    pub fn duration(&self, least: Duration) -> Result<Duration, Error> {
        let duration = parse_duration(self.text()?).map_err(|message| self.error(message))?;
        if duration < least {
            return Err(self.error(format!("must be at least {}", humantime::format_duration(least))));
        }
        Ok(duration)
    }

    fn decimal(&self) -> Result<Option<f64>, Error> {
        Ok(self.text()?.trim().replace('_', "").parse().ok())
    }

    fn outside(&self, what: &str, range: &RangeInclusive<f64>) -> Error {
        let found = self.node.text().unwrap_or_default();
        self.error(format!("expected {what} from {} to {}, found {found:?}", range.start(), range.end()))
    }

    fn expected(&self, what: &str) -> Error {
        let found = match &*self.node.content {
            _ if self.is_null() => "nothing",
            YamlValue::Scalar(..) => "a single value",
            YamlValue::List(_) => "a list",
            YamlValue::Map(_) => "keys and values",
        };
        self.error(format!("expected {what}, found {found}"))
    }
}

impl<'a> Section<'a> {
    /// The key's value, even if that is null. For keys whose absence would widen what is allowed.
    pub fn given(&self, key: &str) -> Option<&Field<'a>> {
        self.entries.iter().find(|(name, _)| *name == key).map(|(_, field)| field)
    }

    /// A key without a value counts as absent.
    pub fn get(&self, key: &str) -> Option<&Field<'a>> {
        self.given(key).filter(|field| !field.is_null())
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Field<'a>) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.get(key).map(read).transpose()
    }

    pub fn required(&self, key: &str) -> Result<&Field<'a>, Error> {
        self.given(key).ok_or_else(|| self.field.error(format!("the key {key} is missing")))
    }

    /// False unless given.
    pub fn flag(&self, key: &str) -> Result<bool, Error> {
        Ok(self.optional(key, Field::boolean)?.unwrap_or(false))
    }
}

/// Makes `secret_ref` and `SecretRef` alike.
fn letters(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
