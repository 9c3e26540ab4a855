//! Shows that the new chart takes every released value, and that each still has its effect.

use std::collections::BTreeMap;

use fedsync_e2e::*;

use crate::{
    report::Report,
    schema::Comparison,
    version::{Version, scratch_file},
};

pub const CHART: &str = "charts/fedsync";
const SCHEMA: &str = "charts/fedsync/values.schema.json";

/// By kind and name.
type Objects = BTreeMap<String, Value>;

pub fn compare(old: &Version, new: &Version, report: &mut Report) {
    let [old_schema, new_schema] =
        [old, new].map(|version| serde_json::from_str::<Value>(&version.read(SCHEMA)).expect("a JSON schema"));
    let mut found = Comparison::default();
    found.schema("values", &old_schema, &new_schema);
    report.check(found.fields, "fields of the chart's schema accept what they did", found.problems);

    compare_values_files(old, new, report);
    compare_effects(old, new, &old_schema, report);
}

fn compare_values_files(old: &Version, new: &Version, report: &mut Report) {
    let document = |file: &str| yaml_documents(&old.read(file));
    let mut files = vec![
        ("values.yaml".to_owned(), document("charts/fedsync/values.yaml").remove(0)),
        ("config.example.yaml".to_owned(), json!({"config": document("config/config.example.yaml")[0]})),
    ];
    let releases = document("config/gitops/flux.yaml").into_iter().filter(|object| object["kind"] == "HelmRelease");
    files.extend(releases.map(|release| ("flux.yaml".to_owned(), release["spec"]["values"].clone())));
    let examples = old.manual_examples().into_iter().filter(|(_, example)| example.starts_with("# values.yaml"));
    files.extend(examples.map(|(page, example)| (page, yaml_documents(&example).remove(0))));

    let mut problems = Vec::new();
    for (name, values) in &files {
        let before = render(old, values).unwrap_or_else(|error| panic!("the released chart refuses {name}: {error}"));
        match render(new, values) {
            Ok(after) => {
                let lost = before.keys().filter(|object| !after.contains_key(*object));
                problems.extend(lost.map(|object| format!("the values of {name} no longer give {object}")));
            }
            Err(error) => problems.push(format!("the values of {name} are refused: {error}")),
        }
    }
    report.check(files.len(), "values files give the objects that they did", problems);
}

/// Changes one value at a time. Each object that this changes in the released chart must change in the new one.
fn compare_effects(old: &Version, new: &Version, schema: &Value, report: &mut Report) {
    let values = leaves(schema, schema, &[]);
    // Most values matter only while their object is on. The CRDs are slow to render.
    let switches = values.iter().filter(|(path, _)| path.last() == Some(&"enabled"));
    let base = json!({"crds": {"install": false}, "serviceAccount": {"name": "account"}});
    let base = switches.fold(base, |base, (path, _)| merged(base, nested(path, json!(true))));
    let [old_base, new_base] = [old, new].map(|version| render(version, &base).expect("the chart renders"));

    let (mut count, mut problems) = (0, Vec::new());
    for (path, leaf) in &values {
        let effective = samples(schema, leaf).into_iter().find_map(|sample| {
            let values = merged(base.clone(), nested(path, sample.clone()));
            let changed = changed(&old_base, &render(old, &values).ok()?);
            (!changed.is_empty()).then_some((sample, values, changed))
        });
        let Some((sample, values, before)) = effective else {
            // Helm hands `global` to every chart, and this one reads nothing from it.
            assert_eq!(path, &["global"], "no sample of this value changes the released chart");
            continue;
        };
        count += 1;
        let setting = format!("{}: {sample}", path.join("."));
        match render(new, &values).map(|objects| changed(&new_base, &objects)) {
            Ok(after) => {
                let lost = before.iter().filter(|object| !after.contains(object));
                problems.extend(lost.map(|object| format!("{setting} no longer changes {object}")));
            }
            Err(error) => problems.push(format!("{setting} is refused: {error}")),
        }
    }
    report.check(count, "Helm values change the objects that they did", problems);
}

fn render(version: &Version, values: &Value) -> Result<Objects, String> {
    let mut values = values.clone();
    if text(&values["image"]["repository"]).is_empty() {
        values["image"]["repository"] = json!("registry.example.com/fedsync");
    }
    let (chart, values) = (version.path(CHART), scratch_file(&values.to_string()));
    let output = run(Program::Helm3.command().args(["template", "fedsync", &chart, "--values", &values]));
    if output.code != 0 {
        return Err(output.stderr.replace('\n', " "));
    }
    let name = |object: &Value| format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]));
    Ok(yaml_documents(&output.stdout).into_iter().map(|object| (name(&object), object)).collect())
}

fn changed(base: &Objects, other: &Objects) -> Vec<String> {
    let names = base.keys().chain(other.keys().filter(|name| !base.contains_key(*name)));
    names.filter(|name| base.get(*name) != other.get(*name)).cloned().collect()
}

fn nested(path: &[&str], value: Value) -> Value {
    path.iter().rev().fold(value, |value, key| json!({*key: value}))
}

fn resolved<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    match (schema["$ref"].as_str(), items(&schema["allOf"])) {
        (Some(target), _) => resolved(root, root.pointer(&target[1..]).expect("a definition")),
        (None, [only]) => resolved(root, only),
        _ => schema,
    }
}

/// The path and the schema of each value that has no named fields.
fn leaves<'a>(root: &'a Value, schema: &'a Value, path: &[&'a str]) -> Vec<(Vec<&'a str>, &'a Value)> {
    let schema = resolved(root, schema);
    let Some(fields) = schema["properties"].as_object() else {
        return vec![(path.to_vec(), schema)];
    };
    fields.iter().flat_map(|(name, field)| leaves(root, field, &[path, &[name.as_str()]].concat())).collect()
}

/// Values that the schema may accept. The released chart decides which it does.
fn samples(root: &Value, schema: &Value) -> Vec<Value> {
    let schema = resolved(root, schema);
    if let Some(choices) = schema["enum"].as_array() {
        return choices.clone();
    }
    match (text(&schema["type"]), schema["properties"].as_object()) {
        ("boolean", _) => vec![json!(false), json!(true)],
        ("string", _) if schema["pattern"].is_null() => vec![json!("sample")],
        ("string", _) => {
            ["45s", "a.example.com", "127.0.0.1", "sample", &format!("sha256:{:064}", 0)].map(Value::from).into()
        }
        ("array", _) => samples(root, &schema["items"]).into_iter().map(|item| json!([item])).collect(),
        ("object", None) => vec![json!({"name": "sample"})],
        ("object", Some(fields)) => {
            let first = |name: &str| json!({name: samples(root, &fields[name])[0]});
            let required = items(&schema["required"]).iter().map(|name| first(text(name))).fold(json!({}), merged);
            fields.keys().map(|name| merged(required.clone(), first(name))).collect()
        }
        _ => vec![json!(7)],
    }
}
