//! Finds what a definition reads in a member to decide which objects it makes.
//!
//! The set of objects is decided by `includeWhen`, `forEach`, names and namespaces. What those need is
//! followed backwards through the graph, to the external references and live copies that it comes from.

use super::expr::{Need, Needs};
use super::graph::{Definition, Role};
use super::reading::{Reading, Readings};
use super::secrecy;

pub(super) fn readings(definition: &Definition) -> Readings {
    let mut readings = Readings::new();
    trace(definition, "", None, Vec::new(), &mut readings);
    readings
}

/// Returns what is needed of the instance. For a nested one, `outputs` is what is needed of its status,
/// and `secret` are its parts that hold a Secret's data.
fn trace<'a>(
    definition: &'a Definition,
    prefix: &str,
    outputs: Option<Need>,
    secret: Vec<Vec<&'a str>>,
    readings: &mut Readings,
) -> Need {
    let secrets = secrecy::follow(definition, secret);
    let mut needs = Needs::new();
    if let Some((status, need)) = definition.status.as_ref().zip(outputs) {
        status.trace(&need, &mut needs);
    }
    // A resource is read only by later ones, so by its turn all that is needed of it is known.
    for resource in definition.nodes.iter().rev().map(|node| &node.resource) {
        let (id, secret) = (format!("{prefix}{}", resource.id), secrets.parts_of(&resource.id));
        let need = needs.remove(resource.id.as_str());
        let of_each = need.as_ref().map(|need| if resource.is_collection() { need.item() } else { need.clone() });
        let of_live = match resource.role {
            Role::Nested(_) => None,
            Role::Selected => need.clone(),
            // An object's identity is what the definition asked for, not news from the member.
            Role::Written | Role::Named => of_each.clone().filter(|need| !need.is_within(&identity())),
        };
        let of_body = match &resource.role {
            Role::Named | Role::Selected => need.map(|_| Need::whole()),
            // Any field of a manifest may show in its copy's status.
            Role::Written if of_live.is_some() => Some(Need::whole()),
            Role::Written => Some(identity()),
            Role::Nested(inner) => {
                let outputs = of_each.as_ref().and_then(|need| need.field("status"));
                let mut body = trace(inner, &format!("{id}."), outputs, secret.to_vec(), readings);
                of_each.into_iter().chain([identity()]).for_each(|need| body.add(need));
                Some(body)
            }
        };
        readings.extend(of_live.map(|need| (id, Reading::new(need, secret))));
        of_body.iter().for_each(|need| resource.body.trace(need, &mut needs));
        for (iterator, list) in &resource.for_each {
            let of_element = needs.remove(iterator.as_str()).unwrap_or_default();
            list.trace(Need::each(of_element), &mut needs);
        }
        resource.include_when.iter().for_each(|condition| condition.trace(Need::whole(), &mut needs));
    }
    needs.remove("schema").unwrap_or_default()
}

fn identity() -> Need {
    let paths: [&[&str]; 4] = [&["apiVersion"], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];
    let mut need = Need::default();
    paths.into_iter().for_each(|path| need.add(Need::at(path, Need::whole())));
    need
}
