//! Checks a chart's files, notes what their text shows, and packs them for helm.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use super::{
    archive::{Allowance, Files, refused},
    layout::{base_name, is_manifest},
    schema,
};
use crate::{
    config::input::{Author, each_object},
    model::{Failure, kind_of},
    render::Package,
    source::unavailable,
};

/// Packed subcharts within packed subcharts.
const NESTING_LIMIT: usize = 8;

static LOOKUP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?-u)(\{\{-?|[(=|]|\b(if|with|range))\s*lookup\s+["$.(]"#));
static CLOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)\{\{[^}]*\b(now|ago)\b"));
static API_KIND: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)([a-z0-9.-]+/v[0-9][a-z0-9]*)/[A-Z]"));

/// `files` are by their paths within the chart. `tree` is the most memory for one of their documents.
pub(super) fn package(files: Files, allowance: &mut Allowance, tree: usize) -> Result<Package, Failure> {
    let mut package = Package { digest: files.digest(), ..Package::default() };
    inspect(&files, "", &mut package, allowance, 0)?;
    // `helm install` creates these before it renders, so a chart may count on them. Helm reports any fault in them.
    for (name, content) in files.0.iter().filter(|(name, _)| name.starts_with("crds/") && is_manifest(name)) {
        let add = |_, crd: Value| -> Result<(), ()> {
            package.own_apis.extend(apis_of(&crd));
            Ok(())
        };
        each_object(content, name, (Author::Helm, tree), add).ok();
    }
    if let Some(content) = files.0.get("Chart.yaml") {
        let note = |_, chart: Value| -> Result<(), ()> {
            package.version = chart["version"].as_str().map(String::from);
            Ok(())
        };
        each_object(content, "Chart.yaml", (Author::Helm, tree), note).ok();
    }
    // Helm gets only what has been checked, and so cannot read the archive in another way.
    let within = Files(files.0.into_iter().map(|(name, content)| (format!("chart/{name}"), content)).collect());
    package.archive = within.pack().map_err(|error| unavailable(format!("cannot pack the chart: {error}")))?.into();
    Ok(package)
}

fn inspect(
    files: &Files,
    outer: &str,
    package: &mut Package,
    allowance: &mut Allowance,
    depth: usize,
) -> Result<(), Failure> {
    for (path, content) in &files.0 {
        let (name, is_in) = (format!("{outer}{path}"), |folder| path.split('/').any(|step| step == folder));
        if base_name(path) == "values.schema.json" {
            schema::check(&name, content)?;
        } else if path.ends_with(".tgz") && is_in("charts") {
            if depth == NESTING_LIMIT {
                return Err(refused(&name, &format!("lies more than {NESTING_LIMIT} subcharts deep")));
            }
            let inner =
                Files::unpack(content, "", allowance).map_err(|why| refused(&format!("{name}:"), &why.message))?;
            inspect(&inner, &format!("{name}: "), package, allowance, depth + 1)?;
        } else if is_in("templates") || base_name(path) == "values.yaml" {
            package.calls_lookup |= !path.ends_with("NOTES.txt") && LOOKUP.is_match(content);
            package.reads_revision |= memchr::memmem::find(content, b".Release.Revision").is_some();
            package.reads_clock |= CLOCK.is_match(content);
            let named = API_KIND.captures_iter(content).map(|found| String::from_utf8_lossy(&found[1]).into_owned());
            package.named_apis.extend(named);
        }
    }
    Ok(())
}

fn apis_of(crd: &Value) -> Vec<String> {
    let text = |pointer| crd.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let versions = crd["spec"]["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true);
    let names = versions.filter_map(|version| Some(format!("{}/{}", text("/spec/group"), version["name"].as_str()?)));
    let both = names.flat_map(|name| [format!("{name}/{}", text("/spec/names/kind")), name]);
    let is_plain = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c));
    both.filter(|name| kind_of(crd).is_crd() && is_plain(name)).collect()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
