//! Finds out whether taken addresses are all that a Service was refused for.
//!
//! An API server allocates node ports and IPs before it validates, and stops at the first that is taken.
//! A Service that holds one is deleted to make way, which would be for nothing if that hid another fault.

use std::ops::ControlFlow;

use serde_json::Value;

use crate::{
    api::Reason,
    model::{Failure, Hint},
};

/// Asks for dry runs of a body, each with one taken address fewer.
pub struct AddressCheck {
    body: Value,
    first: Option<Failure>,
    taken: Vec<String>,
}

impl AddressCheck {
    pub fn new(body: Value) -> Self {
        Self { body, first: None, taken: Vec::new() }
    }

    /// Takes the refusal of the body, and after that the result of each dry run. Gives the next body to
    /// try, or the failure to go by. That has [`Hint::Addresses`] only if freeing them is the cure.
    pub fn next(&mut self, refusal: Option<Failure>) -> ControlFlow<Failure, &Value> {
        let first = self.first.take().or(refusal.clone()).unwrap_or_else(|| Failure::new(Reason::Unknown, ""));
        let cured = match refusal {
            Some(refusal) if refusal.reason == Reason::AddressInUse => {
                match drop_address(&mut self.body, &refusal.message) {
                    Some(address) => {
                        self.taken.push(address);
                        self.first = Some(first);
                        return ControlFlow::Continue(&self.body);
                    }
                    None => false,
                }
            }
            // The Service that gives up its address gives up its share of the quota too.
            Some(Failure { hint: Hint::Quota(short), .. }) if !self.taken.is_empty() => {
                short.iter().all(|short| short.used <= short.limit)
            }
            Some(other) => return ControlFlow::Break(other),
            None => true,
        };
        ControlFlow::Break(if cured {
            Failure { hint: Hint::Addresses(self.taken.as_slice().into()), ..first }
        } else {
            first
        })
    }
}

/// Leaves the address that `message` names to the server's choice. `None` if the body has no such address.
fn drop_address(body: &mut Value, message: &str) -> Option<String> {
    let named = |value: &Value| {
        let address = value.as_str().map_or_else(|| value.to_string(), Into::into);
        let mut words = message.split([' ', '"', ',']).map(|word| word.strip_suffix(':').unwrap_or(word));
        (!value.is_null() && !address.is_empty() && words.any(|word| word == address)).then_some(address)
    };
    let spec = body.get_mut("spec")?.as_object_mut()?;
    let ips = spec.get("clusterIPs").and_then(Value::as_array).into_iter().flatten();
    if let Some(address) = ips.chain(spec.get("clusterIP")).find_map(named) {
        spec.retain(|field, _| !field.starts_with("clusterIP"));
        return Some(address);
    }
    if let Some(address) = spec.get("healthCheckNodePort").and_then(named) {
        spec.remove("healthCheckNodePort");
        return Some(address);
    }
    let mut found = None;
    for port in spec.get_mut("ports")?.as_array_mut()?.iter_mut().filter_map(Value::as_object_mut) {
        if let Some(address) = port.get("nodePort").and_then(named) {
            port.remove("nodePort");
            found = Some(address);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn addresses_count_as_the_cure_only_if_nothing_else_is_refused() {
        let taken = |address: &str| {
            let message = format!("Service \"a-30081\" is invalid: Invalid value: {address}: is already allocated");
            Some(Failure::new(Reason::AddressInUse, message))
        };
        let addresses = |list: &[&str]| Hint::Addresses(list.iter().map(ToString::to_string).collect());
        let invalid = Some(Failure::new(Reason::Invalid, "protocol"));
        for (results, reason, hint) in [
            (vec![invalid.clone()], Reason::Invalid, Hint::None),
            (vec![taken("30080"), None], Reason::AddressInUse, addresses(&["30080"])),
            (
                vec![taken("[\"fd00::5\"]"), taken("30081"), None],
                Reason::AddressInUse,
                addresses(&["fd00::5", "30081"]),
            ),
            (vec![taken("30080"), invalid], Reason::Invalid, Hint::None),
            (vec![taken("30080"), taken("30080")], Reason::AddressInUse, Hint::None),
            (vec![taken("range is full")], Reason::AddressInUse, Hint::None),
        ] {
            let ports = json!([{"nodePort": 30080}, {"nodePort": 30081}]);
            let mut check = AddressCheck::new(json!({"spec": {"clusterIP": "fd00::5", "ports": ports}}));
            let ends: Vec<_> = results.iter().map(|result| check.next(result.clone()).break_value()).collect();
            let [earlier @ .., Some(failure)] = &ends[..] else { panic!("{results:?} did not end") };
            assert!(earlier.iter().all(Option::is_none), "{results:?}");
            assert_eq!((failure.reason, &failure.hint), (reason, &hint), "{results:?}");
        }
    }
}
