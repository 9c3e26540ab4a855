//! The reference pages that `make generate` writes, from the binary's own help and schemas.

use std::fmt::Write;

use expect_test::expect_file;
use fedsync_e2e::{manual::root, *};

const NOTICE: &str = "<!-- `make generate` writes this page. -->";

#[test]
fn the_page_of_commands_is_current() {
    let mut page = format!(
        "# Commands\n\n{NOTICE}\n\nThe help of every command. [Command line](cli.md) has the conventions, exit codes and output formats.\n"
    );
    describe_command(&mut page, &[]);
    expect_file![root().join("docs/reference/commands.md")].assert_eq(&page);
}

fn describe_command(page: &mut String, words: &[&str]) {
    let help = run(fedsync().args(words).arg("-h")).ok();
    writeln!(page, "\n## {}\n\n```text\n{help}```", [&["fedsync"], words].concat().join(" ")).unwrap();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for name in listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        describe_command(page, &[words, &[name]].concat());
    }
}

#[test]
fn the_page_of_fields_is_current_and_explains_each() {
    let mut page = format!(
        "# Fields\n\n{NOTICE}\n\nEvery field of `fedsync.io/v1alpha1`, as `kubectl explain` shows it. [Sources](api.md) and \
         [definitions](definitions.md) say how they behave.\nA shape that several fields share is listed at the first.\n"
    );
    let mut shapes = Vec::new();
    for crd in yaml_documents(&run(fedsync().arg("crds")).ok()) {
        let (spec, schema) = (&crd["spec"], &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        let (kind, scope) = (text(&spec["names"]["kind"]), text(&spec["scope"]));
        let short = items(&spec["names"]["shortNames"]).iter().map(|name| format!(" Short name: `{}`.", text(name)));
        let about = format!("{} Scope: {scope}.{}", cell(text(&schema["description"])), short.collect::<String>());
        writeln!(page, "\n## {kind}\n\n{about}\n\n| field | type | meaning |\n|---|---|---|").unwrap();
        describe_fields(&mut page, &mut shapes, kind, "", schema);
    }
    expect_file![root().join("docs/reference/fields.md")].assert_eq(&page);
}

/// The fields of an object that has been listed, with its kind and path.
type Shape = (Value, String, String);

fn describe_fields(page: &mut String, shapes: &mut Vec<Shape>, kind: &str, prefix: &str, schema: &Value) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        let (inner, step) = if field["type"] == "array" { (&field["items"], "[].") } else { (field, ".") };
        let mut meaning = cell(text(&field["description"]));
        assert!(!meaning.is_empty() || prefix.is_empty(), "{kind}'s {path} needs a doc comment in src/api");
        if items(&schema["required"]).contains(&json!(name)) && prefix.starts_with("spec") {
            meaning += " Required.";
        }
        let listed = shapes.iter().find(|(fields, ..)| *fields == inner["properties"]).cloned();
        if let Some((_, other_kind, other)) = &listed {
            let of = if other_kind == kind { String::new() } else { format!(" of `{other_kind}`") };
            write!(meaning, " Its fields are those of `{other}`{of}.").unwrap();
        }
        writeln!(page, "| `{path}` | {} | {} |", type_of(field), meaning.trim()).unwrap();
        if listed.is_none() && inner["properties"].is_object() {
            shapes.push((inner["properties"].clone(), kind.into(), path.clone()));
            describe_fields(page, shapes, kind, &format!("{path}{step}"), inner);
        }
    }
}

fn type_of(field: &Value) -> String {
    let choices: Vec<String> =
        items(&field["enum"]).iter().filter_map(|it| Some(format!("`{}`", it.as_str()?))).collect();
    match text(&field["type"]) {
        _ if !choices.is_empty() => choices.join(", "),
        _ if field["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        "array" => format!("list of {}", type_of(&field["items"])),
        "object" if field["additionalProperties"].is_object() => {
            format!("map to {}", type_of(&field["additionalProperties"]))
        }
        "" => "any".into(),
        simple => simple.into(),
    }
}

/// A description as text that stays in its cell.
fn cell(description: &str) -> String {
    let parts = description.split('`').enumerate();
    let parts = parts.map(|(index, part)| if index % 2 == 0 { part.replace('<', "&lt;") } else { part.into() });
    parts.collect::<Vec<_>>().join("`").replace('\n', " ").replace('|', "\\|")
}
