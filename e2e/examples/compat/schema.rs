//! Finds where a new schema refuses, drops or reads differently what the released one accepted.

use fedsync_e2e::*;

use crate::report::Report;

/// Keywords that only refuse values, so that a schema without them accepts more.
const LIMITS: [&str; 16] = [
    "enum",
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "pattern",
    "required",
    "allOf",
    "anyOf",
    "oneOf",
    "x-kubernetes-validations",
];

#[derive(Default)]
pub struct Comparison {
    pub fields: usize,
    pub problems: Vec<String>,
}

pub fn compare_crds(old: &[Value], new: &[Value], report: &mut Report) {
    let mut found = Comparison::default();
    for crd in old {
        let name = text(&crd["metadata"]["name"]);
        match new.iter().find(|new| new["metadata"]["name"] == name) {
            Some(new) => found.crd(name, &crd["spec"], &new["spec"]),
            None => found.problems.push(format!("the CRD {name} is gone")),
        }
    }
    report.check(found.fields, &format!("fields of {} CRDs accept what they did", old.len()), found.problems);
}

impl Comparison {
    fn crd(&mut self, name: &str, old: &Value, new: &Value) {
        for field in ["scope", "names"] {
            self.keeps(&format!("{name}: {field}"), &old[field], &new[field]);
        }
        for version in items(&old["versions"]) {
            let at = format!("{name}/{}", text(&version["name"]));
            let same = items(&new["versions"]).iter().find(|new| new["name"] == version["name"]);
            let same = same.unwrap_or(&Value::Null);
            for field in ["served", "subresources", "additionalPrinterColumns"] {
                self.keeps(&format!("{at}: {field}"), &version[field], &same[field]);
            }
            self.schema(&at, &version["schema"]["openAPIV3Schema"], &same["schema"]["openAPIV3Schema"]);
        }
    }

    fn keeps(&mut self, at: &str, old: &Value, new: &Value) {
        if !contains(new, old) {
            self.problems.push(format!("{at} was {old}, and is {new}"));
        }
    }

    pub fn schema(&mut self, at: &str, old: &Value, new: &Value) {
        self.fields += 1;
        let (Some(old_keywords), Some(new_keywords)) = (old.as_object(), new.as_object()) else {
            return self.problems.push(format!("{at} is gone"));
        };
        let added = new_keywords.keys().filter(|keyword| !old_keywords.contains_key(*keyword));
        for keyword in old_keywords.keys().chain(added) {
            let (before, after) = (&old[keyword], &new[keyword]);
            let bounds = before.as_f64().zip(after.as_f64());
            let holds = match keyword.as_str() {
                "description" | "title" => true,
                "properties" | "definitions" => {
                    for (name, field) in before.as_object().into_iter().flatten() {
                        self.schema(&format!("{at}.{name}"), field, &after[name]);
                    }
                    true
                }
                "items" | "additionalProperties" if before.is_object() => {
                    self.schema(&format!("{at}[]"), before, after);
                    true
                }
                "if" | "then" if before.is_null() => {
                    let was_refused =
                        |field| old["additionalProperties"] == false && old["properties"][text(field)].is_null();
                    items(&new["if"]["required"]).iter().any(was_refused)
                }
                limit if LIMITS.contains(&limit) && after.is_null() => true,
                "enum" | "anyOf" | "oneOf" => before.is_array() && contains(after, before),
                "required" | "x-kubernetes-validations" => contains(before, after),
                limit if limit.starts_with("max") => bounds.is_some_and(|(before, after)| after >= before),
                limit if limit.starts_with("min") => bounds.is_some_and(|(before, after)| after <= before),
                _ => before == after,
            };
            if !holds {
                self.problems.push(format!("{at}: {keyword} was {before}, and is {after}"));
            }
        }
    }
}

/// Whether `whole` has every field and list item of `part`. It may have more, in any order.
pub fn contains(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Null => true,
        Value::Object(fields) => whole.is_object() && fields.iter().all(|(key, value)| contains(&whole[key], value)),
        Value::Array(parts) => parts.iter().all(|part| items(whole).iter().any(|item| contains(item, part))),
        scalar => whole == scalar,
    }
}
