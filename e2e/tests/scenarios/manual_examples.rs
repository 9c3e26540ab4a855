//! Every manifest, config file, values file and command in the manual is one that works.

use std::{path::Path, sync::LazyLock};

use fedsync_e2e::{
    manual::{Block, pages, root},
    *,
};

use crate::deploy_support::template;

const LANGUAGES: [&str; 10] = ["yaml", "json", "sh", "console", "text", "promql", "rust", "lua", "cel", "diff"];
/// The titles of YAML that is neither ours nor a manifest. It only has to parse.
const FOREIGN: [&str; 3] = ["prometheus.yml", "kubeconfig", "kustomization.yaml"];
/// The API groups of other projects, whose schemas are not at hand.
const FOREIGN_GROUPS: [&str; 3] = ["toolkit.fluxcd.io/", "x-k8s.io/", "argoproj.io/"];

fn blocks() -> Vec<Block> {
    pages().into_iter().flat_map(|page| page.blocks).collect()
}

#[track_caller]
fn assert_no_faults(faults: impl Iterator<Item = (String, Result<(), String>)>, at_least: usize) {
    let checked: Vec<_> = faults.collect();
    assert!(checked.len() >= at_least, "only {} examples were found", checked.len());
    let faults: Vec<String> =
        checked.into_iter().filter_map(|(place, it)| Some(format!("{place}: {}", it.err()?))).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn passes(output: Output) -> Result<(), String> {
    if output.code == 0 { Ok(()) } else { Err(output.stdout + &output.stderr) }
}

#[test]
fn every_block_names_a_language_so_that_none_escapes_its_check() {
    let check = |block: &Block| match &*block.language {
        "json" => serde_json::from_str::<Value>(&block.code).map(drop).map_err(|error| error.to_string()),
        language if LANGUAGES.contains(&language) => Ok(()),
        other => Err(format!("{other:?} is none of {LANGUAGES:?}")),
    };
    assert_no_faults(blocks().iter().map(|block| (block.place.clone(), check(block))), 100);
}

/// The parser reads from left to right, so it has taken all else when it comes to `--help`.
fn parses(arguments: &[String]) -> Result<(), String> {
    passes(run(fedsync().args(arguments).arg("--help")))
}

/// The arguments of each call of fedsync in a line of shell.
fn calls(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_default();
    let commands = words.split(|word| ["|", "&&", "||", "&", ";"].contains(&&**word));
    let is_argument = |word: &&String| !word.starts_with(['>', '<']) && !word.starts_with("2>");
    let calls = commands.filter_map(|words| words.split_first().filter(|(program, _)| *program == "fedsync"));
    calls.map(|(_, rest)| rest.iter().take_while(is_argument).cloned().collect()).collect()
}

#[test]
fn every_call_of_fedsync_has_a_command_and_flags_that_exist() {
    assert!(parses(&calls("true && fedsync status --wait --forever > out")[0]).is_err());

    let steps =
        blocks().into_iter().flat_map(|block| block.steps().into_iter().map(move |it| (block.place.clone(), it)));
    let calls = steps.flat_map(|(place, step)| calls(&step.line).into_iter().map(move |call| (place.clone(), call)));
    assert_no_faults(calls.map(|(place, call)| (place, parses(&call))), 50);
}

#[test]
fn every_manifest_config_file_and_values_file_is_accepted() {
    let s = Scenario::new(&[]);
    let _daemon = s.start();
    let sample = |code: &str| Block { place: String::new(), language: "yaml".into(), code: code.into() };
    for wrong in [
        "spec: {adopts: true}",
        "status: {ready: 1}",
        "# config.yaml\nretry: {most: 1s}",
        "# values.yaml\nreplica: 2",
        "a: b",
    ] {
        assert!(check(&s, &sample(wrong), &[]).is_err(), "{wrong}");
    }

    let examples: Vec<Block> = blocks().into_iter().filter(|block| block.language == "yaml").collect();
    let definitions = serve_definitions(&s, &examples);
    assert_no_faults(examples.iter().map(|block| (block.place.clone(), check(&s, block, &definitions))), 50);
}

/// The definitions of the manual and the samples, the first of each name, served so that instances can be checked.
fn serve_definitions(s: &Scenario, examples: &[Block]) -> Vec<Value> {
    let samples = manual::files_below(&root().join("config/samples"));
    let samples = samples.iter().map(|file| std::fs::read_to_string(file).unwrap());
    let texts = samples.chain(examples.iter().map(|block| block.code.clone()));
    let mut served: Vec<Value> = Vec::new();
    for object in texts.flat_map(|text| serde_saphyr::from_multiple::<Value>(&text).unwrap_or_default()) {
        if object["kind"] == "FederatedDefinition"
            && served.iter().all(|it| it["metadata"]["name"] != object["metadata"]["name"])
        {
            s.host.apply(object.clone());
            served.push(object);
        }
    }
    served
}

fn check(s: &Scenario, block: &Block, definitions: &[Value]) -> Result<(), String> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(&block.code).map_err(|error| error.to_string())?;
    match block.title().unwrap_or_default() {
        title if FOREIGN.contains(&title) => Ok(()),
        "config.yaml" => validate(s, &[merged(json!({"clusters": []}), documents[0].clone())]),
        "values.yaml" => {
            passes(template(Program::Helm4, &documents[0]))?;
            validate(
                s,
                &[merged(
                    json!({"clusters": []}),
                    merged(json!({"config": {}}), documents[0].clone())["config"].take(),
                )],
            )
        }
        "agent.yaml" => {
            let values = s.write_file("agent.yaml", block.code.as_bytes());
            let chart = root().join("charts/fedsync-agent");
            passes(run(Program::Helm4.command().arg("template").arg(chart).arg("--values").arg(values)))
        }
        title => check_objects(s, documents.into_iter().map(|part| whole(title, part)).collect(), definitions),
    }
}

/// Lays a part of an object over the least that the kind in its title needs.
fn whole(title: &str, part: Value) -> Value {
    let (kind, spec) = match title {
        _ if part["kind"].is_string() => return part,
        "FederatedDefinition" => {
            let everywhere = json!({"placement": {"clusterSelector": {}}});
            let (schema, resource) = (json!({"apiVersion": "v1", "kind": "Example"}), config_map("example", "x"));
            (
                title,
                json!({"schema": schema, "resources": [{"id": "example", "template": resource}], "federation": everywhere}),
            )
        }
        "MemberCluster" | "MemberInventory" => (title, Value::Null),
        _ => {
            let kind = if title == "ClusterFederatedResource" { title } else { "FederatedResource" };
            let has_placement = part["spec"]["placement"].is_object();
            (kind, json!({"placement": (!has_placement).then(|| json!({"clusterSelector": {}}))}))
        }
    };
    merged(manifest("fedsync.io/v1alpha1", kind, "example", json!({"spec": spec})), part)
}

/// fedsync judges those of its own kinds, and the API server all, strictly.
fn check_objects(s: &Scenario, objects: Vec<Value>, definitions: &[Value]) -> Result<(), String> {
    let is_other = |known: &&Value| {
        objects.iter().all(|it| it["kind"] != known["kind"] || it["metadata"]["name"] != known["metadata"]["name"])
    };
    let is_written_by_people = |it: &&Value| !text(&it["kind"]).starts_with("Member");
    let together = definitions.iter().filter(is_other).chain(objects.iter().filter(is_written_by_people));
    validate(s, &together.cloned().collect::<Vec<_>>())?;
    let is_served = |it: &Value| !FOREIGN_GROUPS.iter().any(|group| text(&it["apiVersion"]).contains(group));
    objects.into_iter().filter(is_served).try_for_each(|object| {
        let object = merged(object, json!({"metadata": {"namespace": null}}));
        let kind = format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]));
        let path = format!("{}?dryRun=All&fieldValidation=Strict", s.host.path(&kind, ""));
        let reply = s.host.request("POST", &path, Some(&object));
        if reply.is_ok() || reply.json()["reason"] == "AlreadyExists" { Ok(()) } else { Err(reply.text) }
    })
}

fn validate(s: &Scenario, documents: &[Value]) -> Result<(), String> {
    let artifact = process::scratch_dir("artifact");
    let file = documents.iter().map(|document| format!("---\n{}\n", with_local_content(document.clone(), &artifact)));
    let file = s.write_file("example.yaml", file.collect::<String>().as_bytes());
    let mut command = s.as_admin(fedsync());
    command.arg("validate").arg(file).arg("--helm").arg(Program::Helm4.path());
    std::fs::write(artifact.join("top.yaml"), config_map("top", "x").to_string()).unwrap();
    passes(run(command.arg("--artifact").arg(artifact)))
}

/// The manual's repositories do not exist. Points each chart at one on loopback, and fills each path of the artifact.
fn with_local_content(mut source: Value, artifact: &Path) -> Value {
    static SITE: LazyLock<Site> = LazyLock::new(|| {
        let site = Site::start();
        site.publish(&[&Chart::new("any", &config_map("of-the-chart", "x").to_string())]);
        site
    });
    let entries = source.pointer_mut("/spec/content").and_then(Value::as_array_mut);
    for (index, entry) in entries.into_iter().flatten().enumerate() {
        if entry["chart"].is_object() {
            let local = json!({"repository": SITE.url(), "name": "any", "version": "1.0.0", "secretRef": null});
            entry["chart"] = merged(entry["chart"].take(), local);
        } else if entry["flux"].is_object() {
            let dir = artifact.join(text(&entry["path"]));
            std::fs::create_dir_all(dir.join("templates")).unwrap();
            std::fs::write(dir.join("templates/a.yaml"), config_map(&format!("of-entry-{index}"), "x").to_string())
                .unwrap();
            if entry["helm"].is_object() {
                std::fs::write(dir.join("Chart.yaml"), "{apiVersion: v2, name: any, version: 1.0.0}").unwrap();
            }
        }
    }
    source
}
