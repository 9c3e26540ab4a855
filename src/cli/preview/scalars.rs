//! Finds the slips of type that YAML invites in Kubernetes' own kinds: a number without quotes, or
//! with them, and a name that is none. No member would accept such a copy. Anything subtler takes a member's dry run.

use serde_json::Value;

use crate::{
    api::Reason,
    cli::shared::kinds,
    model::{Failure, Meta, SourceKey, is_dns_subdomain, kind_of},
    render::{Problem, Rendered},
};

/// Adds a problem for each slip in the bodies.
pub fn check_scalars(rendered: &mut Rendered, source: &SourceKey) {
    for body in rendered.bodies.iter().filter(|body| kinds::is_namespaced(body.key.kind()).is_some()) {
        let slips = slips(&serde_json::from_slice(&body.json).unwrap_or_default());
        let problem =
            |slip| Problem { object: body.key.label_for(source), failure: Failure::new(Reason::Invalid, slip) };
        rendered.problems.extend(slips.into_iter().map(problem));
    }
}

fn slips(object: &Value) -> Vec<String> {
    let is_unquoted = |value: &Value| value.is_number() || value.is_boolean();
    let mut slips = Vec::new();
    if ["", "apps", "batch"].contains(&&*kind_of(object).group) && !is_dns_subdomain(object.name()) {
        slips.push(
            "metadata.name may have only lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                .into(),
        );
    }
    if object["spec"]["replicas"].is_string() {
        slips.push("spec.replicas must be a number, without quotes".into());
    }
    let data = object["data"].as_object().filter(|_| object["kind"] == "ConfigMap").into_iter().flatten();
    slips.extend(
        data.filter(|(_, value)| is_unquoted(value))
            .map(|(key, _)| format!("data.{key} must be a string; put it in quotes")),
    );
    for pod in ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"] {
        let lists = ["containers", "initContainers"].map(|list| object.pointer(&format!("{pod}/{list}")));
        let containers = lists.into_iter().flatten().filter_map(Value::as_array).flatten();
        let variables = containers.filter_map(|container| container["env"].as_array()).flatten();
        let names = variables.filter(|variable| is_unquoted(&variable["value"])).map(|variable| &variable["name"]);
        slips.extend(names.map(|name| format!("the value of the variable {name} must be a string; put it in quotes")));
    }
    slips
}
