//! Compares the two command lines: what their help offers, and what the same command prints.

use std::collections::{BTreeMap, BTreeSet};

use fedsync_e2e::*;

use crate::{
    fleet::Fleet,
    report::Report,
    schema::contains,
    version::{Version, scratch_file},
};

/// Every subcommand, flag, choice and default that the help shows, each as a sentence.
#[derive(Default)]
struct Help {
    offers: BTreeSet<String>,
    /// By command, the words of its usage that are not optional.
    needs: BTreeMap<String, usize>,
}

impl Help {
    fn of(version: &Version) -> Self {
        let mut help = Self::default();
        help.read(version, &[]);
        help
    }

    fn read(&mut self, version: &Version, path: &[&str]) {
        let page = run(version.command().args(path).arg("--help")).ok();
        let command = [&["fedsync"], path].concat().join(" ");
        self.offers.insert(command.clone());
        let (mut section, mut subject) = ("", String::new());
        for line in page.lines() {
            let entry = line.trim_start().split("  ").next().unwrap_or_default();
            if let Some(usage) = line.strip_prefix("Usage: ") {
                self.needs.insert(command.clone(), usage.split(' ').filter(|word| !word.starts_with('[')).count());
            } else if !line.starts_with(' ') && !line.is_empty() {
                section = line;
            } else if section == "Commands:" && !["", "help"].contains(&entry) {
                self.read(version, &[path, &[entry]].concat());
            } else if section == "Arguments:" && entry.starts_with(['<', '[']) {
                subject = format!("{command} ARGUMENT");
                self.offers.insert(subject.clone());
                self.offers.extend(entry.ends_with("...").then(|| format!("{subject}...")));
            } else if entry.starts_with('-') {
                let value = if entry.contains('<') { " VALUE" } else { "" };
                for flag in entry.split([' ', ',']).filter(|word| word.starts_with('-')) {
                    subject = format!("{command} {flag}{value}");
                    self.offers.insert(subject.clone());
                }
            }
            let note = |start| Some(line.split_once(start)?.1.split_once(']')?.0);
            let choices = note("[possible values: ").into_iter().flat_map(|choices| choices.split(", "));
            self.offers.extend(choices.map(|choice| format!("{subject}, which may be {choice}")));
            // An argument's default, or one of several words, is a description, which may be reworded.
            let default = note("[default: ").filter(|default| !default.contains(' ') && section != "Arguments:");
            self.offers.extend(default.map(|default| format!("{subject}, which is {default} by default")));
        }
    }
}

pub fn compare_flags(old: &Version, new: &Version, report: &mut Report) {
    let (before, after) = (Help::of(old), Help::of(new));
    let mut problems: Vec<String> =
        before.offers.difference(&after.offers).map(|lost| format!("gone: {lost}")).collect();
    let demanding = before.needs.iter().filter(|(command, count)| after.needs.get(*command) > Some(count));
    problems.extend(demanding.map(|(command, _)| format!("{command} requires more than it did")));
    report.check(before.offers.len(), "subcommands, flags, choices and defaults are still offered", problems);
}

/// The commands that need no cluster, on the release's own samples and on the examples in its manual.
pub fn compare_on_files(old: &Version, new: &Version, report: &mut Report) {
    let (config, samples) = (old.path("config/config.example.yaml"), old.path("config/samples"));
    let mut files = vec![("config and samples".to_owned(), vec![config.clone(), samples.clone()])];
    files.extend(old.manual_examples().into_iter().map(|(page, example)| (page, vec![scratch_file(&example)])));
    let validate = |version: &Version, paths: &[String]| run(version.command().arg("validate").args(paths));
    // Many examples are fragments, which the release refuses too.
    files.retain(|(_, paths)| validate(old, paths).code == 0);
    let refused = files.iter().map(|(name, paths)| (name, validate(new, paths))).filter(|(_, output)| output.code != 0);
    let problems = refused.map(|(name, output)| format!("{name}: {}{}", output.stdout, output.stderr)).collect();
    report.check(files.len(), "config files and manifests are still valid", problems);

    let kubefed = scratch_file(include_str!("kubefed.yaml"));
    let (mut count, mut problems) = (0, Vec::new());
    for args in [
        &["render", "-f", &samples, "--config", &config][..],
        &["render", "-f", &samples, "--config", &config, "-n", "shop"],
        &["import", "kubefed", "-f", &kubefed],
    ] {
        let [before, after] = [old, new].map(|version| run(version.command().args(args)));
        let objects = yaml_documents(&before.stdout);
        count += objects.len();
        if objects.is_empty() || (before.code, objects) != (after.code, yaml_documents(&after.stdout)) {
            problems.push(format!("`{}` gave {before:?}, and gives {after:?}", args.join(" ")));
        }
    }
    report.check(count, "rendered and imported objects are the same", problems);
}

/// Runs each command of both versions against the same fleet, which must be at rest.
pub fn compare_on_fleet(old: &Version, new: &Version, fleet: &Fleet, report: &mut Report) {
    let (samples, home) = (old.path("config/samples"), &fleet.s.id);
    let edit = scratch_file(&crate::states::pending_edit().to_string());
    let mut commands: Vec<Vec<String>> = Vec::new();
    let mut add = |args: &[&str]| commands.push(args.iter().map(|&arg| arg.into()).collect());
    add(&["status"]);
    add(&["status", "-A"]);
    add(&["render", "-f", &samples, "--config", "config.yaml", "-n", home]);
    add(&["diff", "-f", &edit]);
    add(&["diff", "-f", &edit, "--config", "config.yaml"]);
    for object in fleet.own_objects() {
        let name = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]].map(text);
        add(&["explain", &name.join("/").replace("//", "/").to_lowercase()]);
    }

    let offers = Help::of(old).offers;
    let print_json = offers.iter().filter_map(|offer| offer.strip_suffix(" --output VALUE, which may be json"));
    let untried = print_json.filter(|command| !commands.iter().any(|args| *command == format!("fedsync {}", args[0])));
    let mut problems: Vec<String> = untried.map(|command| format!("this check does not run {command}")).collect();
    let mut keys = BTreeSet::new();
    for args in &commands {
        let [before, after] = [old, new].map(|version| run(fleet.cli(version).args(args).args(["-o", "json"])));
        let command = args.join(" ");
        let parsed = |output: &Output| serde_json::from_str::<Value>(&output.stdout);
        let printed = parsed(&before).unwrap_or_else(|_| panic!("the released `{command}` fails: {before:?}"));
        // From the host alone, the release missed a refusal that it saw with the members. Seeing it is a correction.
        let with_members = || run(fleet.cli(old).args(args).args(["--config", "config.yaml"])).code;
        let is_corrected = || *args == ["diff", "-f", &edit] && after.code == with_members();
        if before.code != after.code && !is_corrected() {
            problems.push(format!(
                "`{command}` ended with {}, and ends with {}: {}",
                before.code, after.code, after.stderr
            ));
        }
        let (before, after) = (facts("", &printed), facts("", &parsed(&after).unwrap_or_default()));
        problems.extend(before.difference(&after).map(|(key, value)| format!("`{command}` lacks {key}: {value}")));
        keys.extend(before.into_iter().map(|(key, _)| (args[0].clone(), key)));
    }
    report.check(keys.len(), &format!("JSON keys in the output of {} commands are kept", commands.len()), problems);

    let entries = fleet.s.members().into_iter().map(|member| yaml_documents(&fleet.join(new, &member)).remove(0));
    let changed = entries.filter(|entry| !contains(entry, &json!([fleet.entry(text(&entry[0]["name"]))])));
    let problems = changed.map(|entry| format!("it prints {entry}")).collect();
    report.check(fleet.s.members().len(), "members can be joined again, and get the same entry", problems);
}

/// Each path in `value`, with what it holds. Of a sentence, which may be reworded, only the type counts.
fn facts(path: &str, value: &Value) -> BTreeSet<(String, String)> {
    let (held, inner): (String, Vec<_>) = match value {
        Value::Object(fields) => {
            ("an object".into(), fields.iter().map(|(key, value)| facts(&format!("{path}.{key}"), value)).collect())
        }
        Value::Array(list) => ("a list".into(), list.iter().map(|item| facts(&format!("{path}[]"), item)).collect()),
        Value::String(text) if text.contains(' ') => ("a sentence".into(), Vec::new()),
        scalar => (scalar.to_string(), Vec::new()),
    };
    inner.into_iter().flatten().chain([(path.to_owned(), held)]).collect()
}
