//! The values that several parts of the config file have: names, labels, selectors, paths and tuning.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    Error,
    field::{Field, Section},
};
use crate::{
    api::{LabelSelector, Labels, Operator, Requirement, check_label},
    model::{Retry, Tuning, is_dns_subdomain},
};

/// A bound that is only inherited gives way to one that is written here.
pub fn retry(parent: &Section, inherited: Retry) -> Result<Retry, Error> {
    let Some(field) = parent.get("retry") else { return Ok(inherited) };
    let section = field.section(&["initial", "max"])?;
    let delay = |key| section.optional(key, |field| field.duration(Duration::from_millis(10)));
    match (delay("initial")?, delay("max")?) {
        (Some(initial), Some(max)) if initial > max => Err(section.required("max")?.error("is less than initial")),
        (Some(initial), Some(max)) => Ok(Retry { initial, max }),
        (Some(initial), None) => Ok(Retry { initial, max: inherited.max.max(initial) }),
        (None, Some(max)) => Ok(Retry { initial: inherited.initial.min(max), max }),
        (None, None) => Ok(inherited),
    }
}

pub fn tuning(entry: &Section, shared: &Tuning) -> Result<Tuning, Error> {
    Ok(Tuning {
        qps: entry.optional("qps", |field| field.number(0.01..=1e6))?.unwrap_or(shared.qps),
        burst: entry.optional("burst", |field| field.integer(1..=1_000_000))?.unwrap_or(shared.burst),
        retry: retry(entry, shared.retry)?,
        ..*shared
    })
}

/// The value is never quoted, because people paste whole kubeconfigs here.
pub fn path(field: &Field, directory: &Path, what: &str) -> Result<PathBuf, Error> {
    let text = field.text()?.trim();
    if text.is_empty() || text.len() > 1024 || text.contains(['\n', '\0']) || text.starts_with('{') {
        return Err(field.error(format!("expected the path of a {what} file")));
    }
    if text.starts_with("~/") {
        return Err(field.error("~ is not expanded: write the path in full, or relative to this file"));
    }
    Ok(directory.join(text))
}

pub fn selector(field: &Field) -> Result<LabelSelector, Error> {
    let section = field.section(&["matchLabels", "matchExpressions"])?;
    let selector = LabelSelector {
        match_labels: section.given("matchLabels").map(labels).transpose()?.unwrap_or_default(),
        match_expressions: section.given("matchExpressions").map_or(Ok(Vec::new()), |list| list.list(requirement))?,
    };
    selector.validate().map_err(|message| field.error(message))?;
    Ok(selector)
}

fn requirement(field: &Field) -> Result<Requirement, Error> {
    let section = field.section(&["key", "operator", "values"])?;
    let operator = section.required("operator")?;
    let values = section.optional("values", |values| values.list(|value| value.text().map(str::to_owned)))?;
    Ok(Requirement {
        key: section.required("key")?.text()?.into(),
        operator: match operator.text()? {
            "In" => Operator::In,
            "NotIn" => Operator::NotIn,
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            other => return Err(operator.error(format!("expected In, NotIn, Exists or DoesNotExist, found {other:?}"))),
        },
        values: values.unwrap_or_default(),
    })
}

pub fn labels(field: &Field) -> Result<Labels, Error> {
    let label = |(key, field): (&str, Field)| {
        if field.is_null() {
            return Err(field.error("the label has no value; for an empty one, write \"\""));
        }
        let value = field.text()?;
        check_label(key, value).map_err(|message| field.error(message))?;
        Ok((key.to_owned(), value.to_owned()))
    };
    field.entries()?.into_iter().map(label).collect()
}

pub fn name(field: &Field, limit: usize) -> Result<String, Error> {
    let text = field.text()?;
    check_name(text, limit).map_err(|message| field.error(message))?;
    Ok(text.into())
}

pub fn check_name(text: &str, limit: usize) -> Result<(), String> {
    if text.len() > limit || !is_dns_subdomain(text) {
        return Err(format!(
            "{text:?} is not a valid name: use at most {limit} lower-case letters, digits, '-' or '.', \
             with a letter or digit at each end and around each '.'"
        ));
    }
    Ok(())
}
