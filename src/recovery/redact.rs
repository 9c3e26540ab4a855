//! Takes Secret values out of a server's message.
//!
//! Two nets, since each has holes alone. Values that we sent are found in every form that servers
//! print them in, even in part. Values that we cannot know, such as the old ones in a diff, are
//! found by where they stand.

use std::{collections::HashMap, ops::Range, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use serde_json::Value;

use crate::model::Meta;

const MASK: &str = "[redacted]";
/// This many bytes in a row that also occur in a value count as a part of it.
const FRAGMENT: usize = 8;
/// A shorter value is masked only where it stands as a word of its own.
const SHORTEST_INSIDE_A_WORD: usize = 4;

/// `body` is what was sent, if anything. `is_free_text` says that a policy wrote `text`, not the server.
pub fn redact(text: &str, body: Option<&Value>, is_free_text: bool) -> String {
    let mut hidden = Hidden { text, bytes: vec![false; text.len()] };
    hidden.hide_by_position();
    match body {
        Some(body) => hidden.hide_values(&forms_in(body)),
        None if is_free_text => hidden.hide_matches(&STRINGS),
        None => {}
    }
    hidden.finish()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

static STRINGS: LazyLock<Regex> = LazyLock::new(|| pattern(r#"("(?:[^"\\]|\\.)*"|'[^']*')"#));

/// A text, and which of its bytes must not be shown.
struct Hidden<'a> {
    text: &'a str,
    bytes: Vec<bool>,
}

impl Hidden<'_> {
    fn hide(&mut self, range: Range<usize>) {
        self.bytes.get_mut(range).unwrap_or_default().fill(true);
    }

    /// Hides what the pattern's groups capture.
    fn hide_matches(&mut self, pattern: &Regex) {
        for found in pattern.captures_iter(self.text) {
            found.iter().skip(1).flatten().for_each(|group| self.hide(group.range()));
        }
    }

    fn hide_by_position(&mut self) {
        static ECHOES: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r#"(?:Invalid|Unsupported|Duplicate) value: ("(?:[^"\\]|\\.)*"|[-+.\d]+)"#,
                r"|, got (&[^\n]*)",
                // A diff runs to the end.
                r"|(?s:\n((?:@@ |[-+ \u{a0}][ \u{a0}\t]*[\w.&]+\{).*))",
                r"|(\[\d+(?:,? \d+)+\])",
                // Base64 with its padding, or too long to be a word.
                r"|([A-Za-z0-9+/]{2,}={1,2})(?:[\s,.;'\x22)]|$)|([A-Za-z0-9+]{40,})",
            ))
        });
        static DUMP: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\{|map\[|\[""#));
        self.hide_matches(&ECHOES);
        let mut from = 0;
        while let Some(start) = DUMP.find_at(self.text, from) {
            from = start.start() + dump_length(&self.text[start.start()..]);
            self.hide(start.start()..from);
        }
    }

    fn hide_values(&mut self, forms: &[Vec<u8>]) {
        let text = self.text.as_bytes();
        let mut places: HashMap<&[u8], Vec<usize>> = HashMap::new();
        let mut is_indexed = [false; FRAGMENT + 1];
        let is_word = |index: Option<usize>| index.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric);
        for form in forms.iter().filter(|form| !form.is_empty()) {
            let width = form.len().min(FRAGMENT);
            if !std::mem::replace(&mut is_indexed[width], true) {
                text.windows(width).enumerate().for_each(|(at, window)| places.entry(window).or_default().push(at));
            }
            for at in form.windows(width).filter_map(|window| places.remove(window)).flatten() {
                if width >= SHORTEST_INSIDE_A_WORD || !(is_word(at.checked_sub(1)) || is_word(Some(at + width))) {
                    self.hide(at..at + width);
                }
            }
        }
    }

    fn finish(self) -> String {
        let mut shown = String::new();
        let mut was_hidden = false;
        for (at, c) in self.text.char_indices() {
            let is_hidden = self.bytes[at..at + c.len_utf8()].contains(&true);
            match (is_hidden, was_hidden) {
                (false, _) => shown.push(c),
                (true, false) => shown.push_str(MASK),
                (true, true) => {}
            }
            was_hidden = is_hidden;
        }
        shown
    }
}

/// The length of the JSON or Go value that `text` starts with; all of it if the value never ends.
fn dump_length(text: &str) -> usize {
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    for (at, c) in text.char_indices() {
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => in_string = !in_string,
            '{' | '[' if !in_string => depth += 1,
            '}' | ']' if !in_string && depth <= 1 => return at + 1,
            '}' | ']' if !in_string => depth -= 1,
            _ => {}
        }
    }
    text.len()
}

/// Every form in which a value of `body` may be printed. Any field but its identity may hold one.
fn forms_in(body: &Value) -> Vec<Vec<u8>> {
    let mut forms = Vec::new();
    let mut pending = Vec::new();
    for (field, value) in body.as_object().into_iter().flatten() {
        match field.as_str() {
            "apiVersion" | "kind" | "type" => {}
            "metadata" => pending.extend(
                ["labels", "annotations"]
                    .iter()
                    .filter_map(|map| value[map].as_object())
                    .flatten()
                    .filter(|(key, value)| !key.starts_with("fedsync.io/") && *value != body.name())
                    .map(|(_, value)| value),
            ),
            _ => pending.push(value),
        }
    }
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(map) => pending.extend(map.values()),
            Value::Array(items) => pending.extend(items),
            Value::Number(number) => forms.push(number.to_string().into_bytes()),
            Value::String(text) => {
                add_forms(&mut forms, text.as_bytes());
                if let Ok(decoded) = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")) {
                    add_forms(&mut forms, &decoded);
                }
            }
            Value::Bool(_) | Value::Null => {}
        }
    }
    forms
}

fn add_forms(forms: &mut Vec<Vec<u8>>, value: &[u8]) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    let text = String::from_utf8_lossy(value);
    let json = Value::from(&*text).to_string();
    let json = json.strip_prefix('"').and_then(|json| json.strip_suffix('"')).unwrap_or_default();
    forms.extend([
        value.to_vec(),
        value.trim_ascii().to_vec(),
        json.into(),
        // Go's JSON encoder escapes these too.
        json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026").into_bytes(),
        value.escape_ascii().collect(),
        BASE64_STANDARD.encode(value).into_bytes(),
        value.iter().flat_map(|byte| [HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]).collect(),
    ]);
    // A policy may name one setting out of a file, such as the password in `password=abc123`.
    let words = text.split(|c: char| c.is_whitespace() || "=:,;@\"'".contains(c));
    forms.extend(words.filter(|word| (SHORTEST_INSIDE_A_WORD..FRAGMENT).contains(&word.len())).map(Vec::from));
}
