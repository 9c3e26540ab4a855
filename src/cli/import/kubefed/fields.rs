//! Reads the fields of KubeFed's objects.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reads a field into its type. The error names the place, and never a value, which may be a Secret's.
pub fn field<T: DeserializeOwned>(value: &Value, name: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let place = format!("{name}.{}", error.path()).replace(".[", "[");
        let message = error.inner().to_string();
        let problem = match message.rsplit_once(", expected ") {
            _ if message.starts_with("missing field") => message.clone(),
            Some((_, expected)) if expected.starts_with("struct") => "expected an object".into(),
            Some((_, expected)) => format!("expected {}", expected.replace("u32", "a whole number of at least 0")),
            None => "it cannot be read".into(),
        };
        format!("{}: {problem}", place.trim_end_matches('.'))
    })
}
