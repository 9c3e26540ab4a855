use std::cell::Cell;

use serde_json::json;

use super::*;

const EDIT: Purpose = Purpose { edits: true, adopts: false, strict: false };

fn widget(spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": spec})
}

/// fedsync has set `mode`, and `manager` each field that starts with `theirs`. The others are nobody's.
fn live(manager: &str, spec: Value) -> Value {
    let theirs = spec.as_object().unwrap().keys().filter(|name| name.starts_with("theirs"));
    let theirs: Value = theirs.map(|name| (format!("f:{name}"), json!({}))).collect();
    let entry = |manager, operation, fields| json!({"manager": manager, "operation": operation, "apiVersion": "example.com/v1", "fieldsV1": {"f:spec": fields}});
    let mut object = widget(spec);
    object["metadata"]["managedFields"] =
        json!([entry("fedsync", "Apply", json!({"f:mode": {}})), entry(manager, "Update", theirs)]);
    object
}

/// Clears `live` for the mode `new`, on a server that stores what `admit` leaves of a spec. Also counts the dry runs.
fn clear(
    live: &Value,
    purpose: Purpose,
    admit: impl Fn(&mut Value) -> Option<Reason>,
) -> (Result<Result<Clearing, Reason>, Reason>, usize) {
    let (body, runs) = (widget(json!({"mode": "new"})), Cell::new(0));
    let try_out = |mut object: Value| {
        runs.set(runs.get() + 1);
        std::future::ready(admit(&mut object["spec"]).map_or(Ok(object), |reason| Err(Failure::new(reason, ""))))
    };
    let found = futures::executor::block_on(Leftovers::new(&body, live, purpose).clear(try_out));
    (found.map(|it| it.map_err(|it| it.reason)).map_err(|it| it.reason), runs.get())
}

fn refuses(field: &str) -> impl Fn(&mut Value) -> Option<Reason> {
    move |spec| spec.get(field).map(|_| Reason::Invalid)
}

#[test]
fn of_a_thousand_fields_of_another_writer_only_the_one_in_the_way_goes() {
    let live = live("operator", (0..1000).map(|at| (format!("theirs{at}"), 1)).collect());
    let (found, runs) = clear(&live, EDIT, refuses("theirs617"));
    let clearing = found.unwrap().unwrap();
    let lost: Vec<_> = clearing.in_the_way.iter().map(|(path, by)| (path.show(false), by.as_str())).collect();
    assert_eq!(lost, [("spec.theirs617".to_owned(), "operator")]);
    assert_eq!(clearing.object["spec"].as_object().unwrap().len(), 1000);
    assert!(runs <= 25, "{runs}");
}

#[test]
fn a_default_of_the_old_content_goes_and_what_was_added_at_creation_stays() {
    let live = live("operator", json!({"mode": "old", "tuning": 5, "injected": 1}));
    let defaults = |spec: &mut Value| {
        if spec["mode"] == "old" {
            spec["tuning"] = json!(5);
        }
        None
    };
    let clearing = clear(&live, EDIT, defaults).0.unwrap().unwrap();
    assert_eq!(clearing.object["spec"], json!({"mode": "new", "injected": 1}));
    assert!(clearing.is_needed && clearing.in_the_way.is_empty());
}

#[test]
fn only_strict_removes_an_addition_and_only_a_person_s() {
    for (manager, strict, stays) in
        [("kubectl-edit", true, false), ("kubectl-edit", false, true), ("operator", true, true)]
    {
        let live = live(manager, json!({"mode": "new", "theirs": 1}));
        let clearing = clear(&live, Purpose { strict, ..Purpose::default() }, |_| None).0.unwrap().unwrap();
        assert_eq!(clearing.object["spec"].get("theirs").is_some(), stays, "{manager}, {strict}");
    }
}

#[test]
fn a_refusal_that_no_clearing_cures_is_reported_as_it_is() {
    let live = live("operator", json!({"mode": "old", "theirs": 1}));
    let verdict = |admit: &dyn Fn(&mut Value) -> Option<Reason>| clear(&live, EDIT, admit).0.map(Result::err);
    assert_eq!(verdict(&|_| Some(Reason::Invalid)), Ok(Some(Reason::Invalid)));
    assert_eq!(verdict(&|spec| refuses("theirs")(spec).or(Some(Reason::Immutable))), Ok(Some(Reason::Immutable)));
    assert_eq!(verdict(&|_| Some(Reason::Throttled)), Err(Reason::Throttled));
}

#[test]
fn the_search_is_bounded() {
    let live = live("operator", (0..500).map(|at| (format!("theirs{at}"), 1)).collect());
    let refuses_all = |spec: &mut Value| (spec.as_object().unwrap().len() > 1).then_some(Reason::Invalid);
    let (found, runs) = clear(&live, EDIT, refuses_all);
    assert_eq!((found.err(), runs), (Some(Reason::Conflict), DRY_RUNS));
}
