//! The names of the kind that a definition serves.

use serde_json::Value;

use super::{Error, fields::Fields};
use crate::{api::INSTANCE_GROUP, model::is_dns_label};

/// A kind that a definition serves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Kind {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }
}

/// The name of the CRD that a definition of this kind would have.
pub fn crd_name(group: &str, kind: &str) -> String {
    format!("{}.{group}", plural(&kind.to_ascii_lowercase()))
}

/// Which kind a FederatedDefinition spec names, even if the rest of it is broken.
pub fn kind_of(spec: &Value) -> Result<Kind, Error> {
    let schema = Fields::of(Fields::of(spec, "spec")?.required("schema")?, "schema")?;
    let version = schema.required_text("apiVersion")?;
    if !is_version(version) {
        return Err(schema.error("apiVersion", "must be a version such as v1 or v1alpha1"));
    }
    let kind = schema.required_text("kind")?;
    let plural = plural(&kind.to_ascii_lowercase());
    let letters = kind.chars().all(|c| c.is_ascii_alphanumeric());
    // The list kind, which is four characters longer, must be a DNS label too.
    if !letters || !kind.starts_with(|c: char| c.is_ascii_uppercase()) || kind.len() > 59 {
        return Err(schema.error("kind", "must be a capital and at most 58 letters or digits"));
    }
    let group = schema.text("group")?.filter(|group| !group.is_empty()).unwrap_or(INSTANCE_GROUP);
    if !group.contains('.') || !group.split('.').all(is_dns_label) || group.len() + plural.len() > 252 {
        return Err(schema.error("group", "must be a domain name such as apps.example.com"));
    }
    if is_reserved(group) {
        return Err(schema.error("group", format!("{group} is reserved")));
    }
    let namespaced = match schema.text("scope")? {
        None | Some("Namespaced") => true,
        Some("Cluster") => false,
        Some(_) => return Err(schema.error("scope", "must be Namespaced or Cluster")),
    };
    Ok(Kind { group: group.into(), version: version.into(), kind: kind.into(), plural, namespaced })
}

fn is_reserved(group: &str) -> bool {
    let under = |domain| group.strip_suffix(domain).is_some_and(|s| s.is_empty() || s.ends_with('.'));
    group == "fedsync.io" || under("k8s.io") || under("kubernetes.io")
}

fn is_version(text: &str) -> bool {
    let number = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_digit());
    let Some(rest) = text.strip_prefix('v').filter(|_| is_dns_label(text)) else {
        return false;
    };
    match rest.split_once("alpha").or_else(|| rest.split_once("beta")) {
        Some((major, minor)) => number(major) && number(minor),
        None => number(rest),
    }
}

pub fn plural(singular: &str) -> String {
    if ["s", "x", "z", "ch", "sh"].iter().any(|end| singular.ends_with(end)) {
        return format!("{singular}es");
    }
    match singular.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ => format!("{singular}s"),
    }
}
