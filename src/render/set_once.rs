//! Finds a chart's random values in a copy, although the lists that hold them may have changed since.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value;

use super::json::{counterpart, steps};

/// How many places an item without a name may have moved.
const REACH: usize = 50;
/// Texts that differ in length are one field only if they start with this many equal bytes.
const SHARED_START: usize = 4;

static FLAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^--?[A-Za-z][\w.-]*(=|$)").expect("the pattern is valid"));

/// The place of a pointer among all, and the steps that are left of it.
type Sought<'a> = (usize, &'a [String]);

/// Puts live values at the `pointers` of `body`. Returns whether `live` lacks one, so that the body's own stands.
pub(super) fn restore(body: &mut Value, live: &Value, pointers: &[&str]) -> bool {
    let paths: Vec<Vec<String>> = pointers.iter().map(|pointer| steps(pointer)).collect();
    let mut found = vec![None; pointers.len()];
    find(body, live, paths.iter().map(Vec::as_slice).enumerate().collect(), &mut found);

    let (mut replaced, mut new) = (Vec::new(), Vec::new());
    for (pointer, kept) in pointers.iter().zip(found) {
        match body.pointer_mut(pointer).zip(kept) {
            Some((field, kept)) => replaced.push((std::mem::replace(field, kept.clone()), kept)),
            None => new.push(pointer),
        }
    }
    // What the chart prints twice, such as the authority of two webhooks, must stay equal.
    let mut lacks_one = false;
    for pointer in new {
        match body.pointer_mut(pointer).and_then(|field| Some((replaced.iter().find(|it| it.0 == *field)?.1, field))) {
            Some((kept, field)) => field.clone_from(kept),
            None => lacks_one = true,
        }
    }
    lacks_one
}

fn find<'a>(body: &Value, live: &'a Value, sought: Vec<Sought<'_>>, found: &mut [Option<&'a Value>]) {
    let mut below: BTreeMap<&str, Vec<Sought<'_>>> = BTreeMap::new();
    for (place, path) in sought {
        match path.split_first() {
            Some((step, rest)) => below.entry(step).or_default().push((place, rest)),
            None => found[place] = Some(live),
        }
    }
    if let (Value::Array(list), Value::Array(live)) = (body, live) {
        let indexed = below.into_iter().filter_map(|(step, sought)| Some((step.parse().ok()?, sought)));
        let mut random: BTreeMap<usize, _> = indexed.filter(|(index, _)| *index < list.len()).collect();
        for (index, other) in pair(list, live, &random) {
            find(&list[index], &live[other], random.remove(&index).unwrap_or_default(), found);
        }
    } else {
        for (step, sought) in below {
            if let Some((body, live)) = body.get(step).zip(live.get(step)) {
                find(body, live, sought, found);
            }
        }
    }
}

/// Each of the `random` items of `list` that `live` has, with its place there. A name decides; without one, the most
/// alike wins of those that are not simply another item of the list.
fn pair(list: &[Value], live: &[Value], random: &BTreeMap<usize, Vec<Sought<'_>>>) -> Vec<(usize, usize)> {
    let steady: HashSet<&Value> = (0..list.len()).filter(|at| !random.contains_key(at)).map(|at| &list[at]).collect();
    let (mut pairs, mut candidates) = (Vec::new(), Vec::new());
    for (&index, sought) in random {
        let item = &list[index];
        if item.get("name").is_some() && !sought.iter().any(|(_, path)| *path == ["name"]) {
            pairs.extend(counterpart(live, item, index).map(|at| (index, at)));
            continue;
        }
        for at in
            (index.saturating_sub(REACH)..live.len().min(index + REACH + 1)).filter(|at| !steady.contains(&live[*at]))
        {
            let follows_same = index.checked_sub(1).map(|it| &list[it]) == at.checked_sub(1).map(|it| &live[it]);
            let rank = |likeness| (Reverse(likeness), !follows_same);
            candidates.extend(likeness(item, &live[at]).map(|likeness| (rank(likeness), index, at)));
        }
    }
    // Those that are equally alike keep their order.
    candidates.sort_unstable();
    let (mut served, mut taken) = (HashSet::new(), HashSet::<usize>::from_iter(pairs.iter().map(|pair| pair.1)));
    for (_, index, at) in candidates {
        if !served.contains(&index) && taken.insert(at) {
            served.insert(index);
            pairs.push((index, at));
        }
    }
    pairs
}

/// Whether one template may have printed both.
pub fn are_alike(one: &Value, other: &Value) -> bool {
    likeness(one, other).is_some()
}

/// How much they have in common that is no chance. `None` if they cannot be two renderings of one thing.
fn likeness(one: &Value, other: &Value) -> Option<usize> {
    match (one, other) {
        (Value::String(one), Value::String(other)) => {
            let [flag, other_flag] = [one, other].map(|text| FLAG.find(text).map(|found| found.as_str()));
            let shared = &one.as_bytes()[..one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count()];
            let are_numbers = [one, other].iter().all(|text| text.parse::<i64>().is_ok());
            let fits = one.len() == other.len() || shared.len() >= SHARED_START || are_numbers || flag.is_some();
            // Only whole words count, since random letters, or those of base64, may be equal too.
            let words =
                shared.iter().rposition(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte)).unwrap_or(0);
            (fits && flag == other_flag).then_some(words)
        }
        (Value::Object(one), Value::Object(other)) => {
            let equal = one.iter().filter(|(key, value)| other.get(*key) == Some(value)).count();
            let fits = one.iter().all(|(key, value)| other.get(key).is_some_and(|other| are_alike(value, other)));
            (equal > 0 || fits).then_some(equal)
        }
        _ => (std::mem::discriminant(one) == std::mem::discriminant(other)).then_some(0),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::render::keep_live;

    /// Upper case is what this rendering has drawn, and lower case what an earlier one has.
    #[test]
    fn a_random_item_is_found_in_a_list_that_has_changed_and_no_other_is_taken_for_it() {
        for (body, live, expected) in [
            ("--id=AAAA --port=80", "--id=aaaa --port=80", "--id=aaaa --port=80"),
            ("--debug --id=AAAA --port=80", "--id=aaaa --port=80", "--debug --id=aaaa --port=80"),
            ("--id=AAAA --port=81", "--debug --id=aaaa --port=80", "--id=aaaa --port=81"),
            ("--id=AAAA --port=80", "--ip=1234 --port=80", "--id=AAAA --port=80"),
            ("--b=BBBB --a=AAAA", "--a=aaaa --b=bbbb", "--b=bbbb --a=aaaa"),
            ("--level warn --key AAAA", "--key aaaa --level info", "--level warn --key aaaa"),
            ("--key AAAA", "--level info --key aaaa", "--key aaaa"),
            ("serve AAAA BBBB", "aaaa bbbb", "serve aaaa bbbb"),
            ("run AAAA BBBB", "run aaaa bbbb", "run aaaa bbbb"),
            ("run a/AA b/BB", "run b/aa a/bb", "run b/aa a/bb"),
            ("AAAA stop", "stop", "AAAA stop"),
            ("AAAA", "verbose", "AAAA"),
            ("id_b=BBBB id_a=AAAA", "id_a=aaaa id_b=bbbb", "id_b=bbbb id_a=aaaa"),
        ] {
            let [mut list, live, wanted] =
                [body, live, expected].map(|text| json!(text.split(' ').collect::<Vec<_>>()));
            let random = body.split(' ').enumerate().filter(|(_, item)| item.contains(char::is_uppercase));
            let keep: Vec<String> = random.map(|(index, _)| format!("?/{index}")).collect();
            let lacks_one = keep_live(&mut list, &live, &keep);
            assert_eq!((list, lacks_one), (wanted, expected.contains(char::is_uppercase)), "{body} over {live}");
        }
    }

    #[test]
    fn a_map_without_a_steady_name_is_found_by_its_other_fields() {
        for field in ["key", "name"] {
            let item = |host: &str, random: &str| json!({"host": host, field: random});
            let (mut body, live) = (json!([item("b", "BBBB")]), json!([item("a", "aaaa"), item("b", "bbbb")]));
            assert!(!keep_live(&mut body, &live, &[format!("?/0/{field}")]));
            assert_eq!(body, json!([item("b", "bbbb")]));
        }
    }
}
