//! Tells what in a chart or in its values may be secret, and so must go into a Secret.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::values::take_values;
use crate::{
    config::input,
    content::Files,
    model::{Hash, canonical},
    source::data,
};

/// A shorter value would be found in any Secret by chance.
const SHORTEST: usize = 4;

static SECRET_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)(pass(word|wd|phrase)?|secret|token|credentials?|(api|access|private|secret|license)[_-]?key)s?$")
});
static PASSWORD_IN_URL: LazyLock<Regex> = LazyLock::new(|| pattern(r"://[^/\s:@]*:[^/\s@{$]+@"));
/// Such keys name a Secret, and hold none.
static NAMING_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)existing|pullsecret"));
/// The data of a Secret in a template, up to its first entry that is written out.
static LITERAL_DATA: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^(?:data|stringData):[ \t]*(?:\{[^{}\n]+\}|\n(?:(?:[ \t{#].*)?\n)*?[ \t]+[\w.-]+:[ \t]+[^\s{|>][^{\n]*$)",
    )
});
static SECRET_KIND: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?m)^kind:[ \t]*["']?Secret\b"#));

/// The values of the Secrets among `objects`, decoded and not: a chart may take one in base64.
pub fn secret_texts(objects: &[Value]) -> Vec<String> {
    let texts = |secret: &Value| {
        let keys = ["data", "stringData"].iter().filter_map(|map| secret[map].as_object()).flat_map(|map| map.keys());
        let decoded = keys.filter_map(|key| data(secret, key)).chain([canonical(&secret["data"])]);
        decoded.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect::<Vec<_>>()
    };
    objects.iter().filter(|object| object["kind"] == "Secret").flat_map(texts).collect()
}

/// Whether the chart's own files spell out a Secret's data, or a default for a password.
pub fn chart_holds_secrets(files: &Files) -> bool {
    files.0.iter().any(|(name, content)| holds_secrets(name, content))
}

/// Of all in a chart that is not secret, so that nothing can be guessed from it.
pub fn public_digest(files: &Files) -> Hash {
    let public = |name: &str, content: &[u8]| match values_in(name, content) {
        _ if !holds_secrets(name, content) => Hash::of_bytes(content),
        Some(mut maps) => {
            maps.iter_mut().for_each(|values| drop(take_values(values, &|_, key, value| is_secret(key, value, &[]))));
            Hash::of_json(&maps.into())
        }
        None => Hash::default(),
    };
    Hash::of_parts(files.0.iter().flat_map(|(name, content)| [Hash::of_bytes(name.as_bytes()), public(name, content)]))
}

fn holds_secrets(name: &str, content: &[u8]) -> bool {
    if name.ends_with(".tgz") {
        // One level is what `helm dependency build` makes. Anything deeper counts as secret.
        let is_flat = |inner: &Files| inner.0.keys().all(|name| !name.ends_with(".tgz"));
        Files::of(content).is_ok_and(|inner| !is_flat(&inner) || chart_holds_secrets(&inner))
    } else if let Some(maps) = values_in(name, content) {
        maps.iter().any(|values| is_secret("", values, &[]))
    } else {
        let text = String::from_utf8_lossy(content);
        text.split("\n---").any(|document| SECRET_KIND.is_match(document) && LITERAL_DATA.is_match(document))
    }
}

/// `None` unless it is a file of values.
fn values_in(name: &str, content: &[u8]) -> Option<Vec<Value>> {
    let base = name.rsplit('/').next()?;
    (base.starts_with("values") && base.ends_with(".yaml"))
        .then(|| input::values(content, name, usize::MAX).unwrap_or_default())
}

/// Whether its key suggests a secret, or its text is among the `known` secrets.
pub fn is_secret(key: &str, value: &Value, known: &[String]) -> bool {
    let text = match value {
        Value::Array(items) => return items.iter().any(|item| is_secret(key, item, known)),
        // An entry of `env` has its key beside its value.
        Value::Object(map) => {
            let named = value["name"].as_str().is_some_and(|name| is_secret(name, &value["value"], known));
            return named || map.iter().any(|(key, inner)| is_secret(key, inner, known));
        }
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        Value::Null | Value::Bool(_) => return false,
    };
    let is_known = text.len() >= SHORTEST && known.iter().any(|secret| secret.contains(&text));
    is_known
        || PASSWORD_IN_URL.is_match(&text)
        || (!text.is_empty() && !text.contains("{{") && SECRET_KEY.is_match(key) && !NAMING_KEY.is_match(key))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_split_by_their_keys_and_by_what_secrets_hold() {
        let mut values = json!({
            "db": {"password": "hunter2", "existingSecret": "db", "host": "db", "adminPassword": ""},
            "only": {"apiKey": 12345}, "empty": {}, "gone": null, "dsn": "postgres://u:p@db", "seed": "4711",
            "env": [{"name": "API_TOKEN", "value": "t"}], "args": ["--fast"],
        });
        let taken = take_values(&mut values, &|_, key, value| is_secret(key, value, &["seed=4711".into()]));
        let secret = json!({
            "db": {"password": "hunter2"}, "only": {"apiKey": 12345}, "dsn": "postgres://u:p@db", "seed": "4711",
            "env": [{"name": "API_TOKEN", "value": "t"}],
        });
        let rest = json!({
            "db": {"existingSecret": "db", "host": "db", "adminPassword": ""}, "empty": {}, "gone": null, "args": ["--fast"],
        });
        assert_eq!((taken, values), (secret, rest));
    }

    #[test]
    fn the_public_digest_follows_all_but_the_secrets() {
        let digest = |size: &str, password: &str| {
            let values = format!("{{size: {size}, password: {password}}}");
            let secret = format!("kind: Secret\nstringData: {{a: {password}}}\n");
            public_digest(&Files(
                [("c/values.yaml".into(), values.into()), ("c/templates/s.yaml".into(), secret.into())].into(),
            ))
        };
        assert_eq!(digest("1", "one"), digest("1", "two"));
        assert_ne!(digest("1", "one"), digest("2", "one"));
    }

    #[test]
    fn a_chart_is_secret_only_if_it_spells_a_secret_out() {
        for (name, text, expected) in [
            ("c/values.yaml", "auth: {password: ''}", false),
            ("c/values.yaml", "auth: {password: changeme}", true),
            (
                "c/templates/s.yaml",
                "kind: Secret\ndata:\n  {{- if .a }}\n  a: {{ .a | b64enc }}\n  {{- end }}\ntype: Opaque\n",
                false,
            ),
            ("c/templates/s.yaml", "kind: Secret\nstringData:\n  a: {{ .a }}\n  b: hunter2\n", true),
            ("c/templates/s.yaml", "kind: Secret\nstringData: {b: hunter2}\n", true),
            ("c/templates/s.yaml", "kind: ConfigMap\ndata:\n  b: plain\n", false),
        ] {
            assert_eq!(chart_holds_secrets(&Files([(name.into(), text.into())].into())), expected, "{text}");
        }
    }
}
