//! Writes the body of an apply, which an API server reads as YAML.
//!
//! Nearly all JSON is YAML. What is not would be refused or, like a line separator in a string, silently altered.

use std::io::Write;

use serde_json::Value;

/// YAML looks no further than 1,024 characters for the colon after a key, unless a `?` announces it.
const LONGEST_PLAIN_KEY: usize = 1000;

/// The JSON of `value`, but for very long keys.
pub fn as_yaml(value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    write(value, &mut out);
    out
}

fn write(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::String(text) => write_text(text, out),
        Value::Array(items) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                write(item, out);
            }
            out.push(b']');
        }
        Value::Object(map) => {
            out.push(b'{');
            for (index, (key, value)) in map.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                let start = out.len();
                write_text(key, out);
                if out.len() - start > LONGEST_PLAIN_KEY {
                    out.splice(start..start, *b"? ");
                }
                out.push(b':');
                write(value, out);
            }
            out.push(b'}');
        }
        scalar => drop(serde_json::to_writer(out, scalar)),
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    // The line breaks and the characters that are not printable, of those that JSON leaves as they are.
    let is_odd =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if !text.contains(is_odd) {
        return drop(serde_json::to_writer(out, text));
    }
    for c in Value::from(text).to_string().chars() {
        let _ = if is_odd(c) { write!(out, "\\u{:04x}", u32::from(c)) } else { write!(out, "{c}") };
    }
}
