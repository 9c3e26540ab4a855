//! Fields whose live value stands once a copy exists, named by JSON Pointers.

use serde_json::{Map, Value};

use super::{
    json::{counterpart, steps},
    set_once,
};

/// Before a pointer, it marks a random value. Unlike a `createOnly` field, that is set whenever the copy lacks it.
pub(super) const SET_ONCE: char = '?';

/// Puts live values at the `keep` pointers of `body`; where `live` has none, removes the field.
/// Returns whether `live` lacks a random value, so that the body's own stands.
pub fn keep_live(body: &mut Value, live: &Value, keep: &[String]) -> bool {
    let random: Vec<&str> = keep.iter().filter_map(|pointer| pointer.strip_prefix(SET_ONCE)).collect();
    let lacks_one = !random.is_empty() && set_once::restore(body, live, &random);
    let create_only = keep.iter().filter(|pointer| !pointer.starts_with(SET_ONCE));
    let mut paths: Vec<Vec<String>> = create_only.map(|pointer| steps(pointer)).collect();
    // Later items first, so that removing one does not move those that other pointers name.
    paths.sort_by_cached_key(|path| path.iter().map(|step| (step.len(), step.clone())).collect::<Vec<_>>());
    paths.dedup();
    for path in paths.iter().rev() {
        keep_at(body, Some(live), path);
    }
    lacks_one
}

fn keep_at(body: &mut Value, live: Option<&Value>, path: &[String]) {
    let Some((step, rest)) = path.split_first() else { return };
    match body {
        Value::Object(map) => match (live.and_then(|live| live.get(step)), map.get_mut(step)) {
            (live, Some(inner)) if !rest.is_empty() => keep_at(inner, live, rest),
            (Some(live), _) => map.extend(branch(live, rest).map(|value| (step.clone(), value))),
            (None, _) => drop(map.remove(step)),
        },
        Value::Array(list) => {
            let Some((index, item)) = step.parse().ok().and_then(|index: usize| Some((index, list.get_mut(index)?)))
            else {
                return;
            };
            match live.and_then(|live| live.get(counterpart(live.as_array()?, item, index)?)) {
                live if !rest.is_empty() => keep_at(item, live, rest),
                Some(live) => *item = live.clone(),
                None => drop(list.remove(index)),
            }
        }
        _ => {}
    }
}

/// The value at `path` in `live`, inside the maps that lead to it.
fn branch(live: &Value, path: &[String]) -> Option<Value> {
    let Some((step, rest)) = path.split_first() else { return Some(live.clone()) };
    Some(Value::Object(Map::from_iter([(step.clone(), branch(live.get(step)?, rest)?)])))
}

/// `body` with the kept values taken out, so that editing one of them is no change.
pub fn without_kept(body: &Value, keep: &[String]) -> Value {
    let mut rest = body.clone();
    for pointer in keep {
        // That the field is there still counts.
        if let Some(pointer) = pointer.strip_prefix(SET_ONCE) {
            rest.pointer_mut(pointer).map(Value::take);
            continue;
        }
        let Some((parent, _)) = pointer.rsplit_once('/') else { continue };
        match (rest.pointer_mut(parent), steps(pointer).last()) {
            (Some(Value::Object(map)), Some(field)) => drop(map.remove(field)),
            _ => drop(rest.pointer_mut(pointer).map(Value::take)),
        }
    }
    rest
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn live_values_stand_at_the_pointers() {
        let named = |name: &str, image: &str| json!({"name": name, "image": image});
        for (mut body, live, keep, expected) in [
            (
                json!({"d": {"a/b": 1, "c": 1}}),
                json!({"d": {"a/b": 2, "c": 2}}),
                "/d/a~1b",
                json!({"d": {"a/b": 2, "c": 1}}),
            ),
            (json!({"d": {"a": 1, "c": 1}}), json!({}), "/d/a", json!({"d": {"c": 1}})),
            (json!({}), json!({"d": {"a": 2, "c": 2}}), "/d/a /d/x/y", json!({"d": {"a": 2}})),
            (json!({"l": [1, 2, 3]}), json!({"l": [9]}), "/l/0 /l/1 /l/2 /l/7 /l/x", json!({"l": [9]})),
            (json!({"d": {"a": 1, "b": 3}}), json!({"d": {"a": 2}}), "?/d/a ?/d/b", json!({"d": {"a": 2, "b": 3}})),
            (json!({"d": {"a": 1, "b": 1}}), json!({"d": {"b": 2}}), "?/d/a ?/d/b", json!({"d": {"a": 2, "b": 2}})),
            (json!({"d": "text"}), json!({"d": {"a": 1}}), "/d/a", json!({"d": "text"})),
            (
                json!({"l": [named("web", "1")]}),
                json!({"l": [named("proxy", "p"), named("web", "2")]}),
                "/l/0/image",
                json!({"l": [named("web", "2")]}),
            ),
        ] {
            keep_live(&mut body, &live, &keep.split(' ').map(String::from).collect::<Vec<_>>());
            assert_eq!(body, expected, "{keep}");
        }
    }
}
