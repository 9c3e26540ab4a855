//! `fedsync render`: prints the copies that each member would get, with no cluster.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::Value;

use super::{
    preview::{Clusters, ContentFlags, Contents, Draft, Library, Offline, describe, masked, missing_hint, too_large},
    shared::{
        files::{self, Manifest},
        host,
        target::Target,
        terminal::{self, Format, harmless, note},
    },
};
use crate::{model::kind_of, view::names::full_name};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Give templates, archives, definitions, and objects that expressions read, with -f too. Charts are fetched.
What only a live member can tell, such as a Service's address, is reported as waiting. Secret values are masked.

Examples:
  fedsync render -f web.yaml --config config.yaml
  fedsync render -f definition.yaml -f instance.yaml --config config.yaml --member eu-1")]
pub struct Args {
    /// A file or directory of manifests; - is standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    filenames: Vec<PathBuf>,
    /// fedsync's config file, which lists the members
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Only this member; may be repeated
    #[arg(short, long = "member", value_name = "NAME", value_parser = Target::member, value_delimiter = ',')]
    members: Vec<String>,
    /// A label of those members, if they come from an inventory; may be repeated
    #[arg(short, long = "label", value_name = "KEY=VALUE", value_parser = Target::label, value_delimiter = ',', requires = "members")]
    labels: Vec<(String, String)>,
    /// The namespace of manifests that name none
    #[arg(short, long, value_name = "NAME", default_value = "default", value_parser = host::namespace)]
    namespace: String,
    /// yaml prints the copies; json prints them grouped by source and member
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    content: ContentFlags,
}

/// What one source gives one member.
#[derive(Serialize)]
struct Copies {
    source: String,
    member: String,
    terms: Vec<String>,
    objects: Vec<Value>,
}

struct Renderer<'a> {
    args: &'a Args,
    library: Library,
    offline: Offline,
    fleet: Clusters,
    contents: Contents,
    failed: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (config, manifests) = (files::config(&args.config)?, files::read_to_apply(&args.filenames)?);
    for name in &args.members {
        let may_exist = config.cluster(name).is_some() || !config.inventories.is_empty();
        ensure!(may_exist, "{} has no cluster {name}", args.config.display());
    }
    if !config.inventories.is_empty() && args.members.iter().all(|name| config.cluster(name).is_some()) {
        ensure!(
            !config.clusters.is_empty(),
            "the members of inventories are known only to the host; name one with --member, or use `fedsync diff`"
        );
        if args.members.is_empty() {
            note("warning: the members of inventories are left out; name one with --member, or use `fedsync diff`");
        }
    }
    for name in args.members.iter().filter(|name| config.cluster(name).is_none() && args.labels.is_empty()) {
        note(format!("warning: {name} is taken for a member of an inventory, with no labels; --label gives some"));
    }
    let values = || manifests.iter().map(|manifest| &manifest.value);
    let library = Library::new(values());
    let offline = Offline::new(&library, values(), &args.namespace);
    let (fleet, contents) = (
        Clusters::of_config(&config).with_labelled(&args.members, &args.labels),
        args.content.open(config.tenancy.clone())?,
    );
    let mut renderer = Renderer { args: &args, library, offline, fleet, contents, failed: false };
    let copies: Vec<Copies> = manifests.iter().flat_map(|manifest| renderer.render(manifest)).collect();
    ensure!(renderer.failed || values().any(|object| renderer.library.is_source(object)), "the files hold no source");
    match args.output {
        Format::Json => Format::Json.print(&copies)?,
        Format::Yaml => copies.iter().try_for_each(print)?,
    }
    Ok(if renderer.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn print(copies: &Copies) -> Result<()> {
    let terms: String = copies.terms.iter().map(|term| format!("; {term}")).collect();
    let comment = harmless(&format!("# {}, from {}{terms}", copies.member, copies.source));
    let document = |object| terminal::write(format!("---\n{comment}\n{}", terminal::yaml(object)?).as_bytes());
    copies.objects.iter().try_for_each(document)
}

impl Renderer<'_> {
    fn render(&mut self, manifest: &Manifest) -> Vec<Copies> {
        let object = &manifest.value;
        let faults = match self.library.is_meant_for_fedsync(object) {
            true => self.library.check_schema(object),
            false if kind_of(object).group.ends_with(".fedsync.io") => vec!["give its definition with -f too".into()],
            false => Vec::from_iter(too_large(object)),
        };
        faults.iter().for_each(|fault| self.fail(manifest, fault));
        if !faults.is_empty() || !self.library.is_source(object) {
            return Vec::new();
        }
        let draft = Draft::new(object, &self.args.namespace, &self.library, &self.offline.objects, &self.contents)
            .and_then(Draft::complete);
        let (placements, draft) = match draft.and_then(|draft| Ok((draft.placements(&self.fleet, &[])?, draft))) {
            Ok(placed) => placed,
            Err(failure) => {
                let hint = if failure.message.contains("the host has no") { missing_hint(&failure) } else { "" };
                self.fail(manifest, &format!("{}{hint}", failure.message));
                return Vec::new();
            }
        };
        let warn = |text: &str| note(format!("warning: {}: {text}", manifest.title()));
        draft.placement_warnings(&self.fleet).iter().for_each(|warning| warn(warning));
        let members = &self.args.members;
        let placements =
            placements.into_iter().filter(|placement| members.is_empty() || members.contains(&placement.cluster.name));
        let copies = placements.map(|placement| {
            let (member, rendered) =
                (&placement.cluster.name, draft.render(&placement.cluster, placement.share, &self.offline, None));
            rendered
                .problems
                .iter()
                .for_each(|problem| self.fail(manifest, &format!("for {member}: {}", describe(problem))));
            rendered.waiting.iter().for_each(|line| warn(&format!("for {member}: left out, waiting: {line}")));
            rendered.warnings.iter().for_each(|line| warn(&format!("for {member}: {line}")));
            let objects = rendered.bodies.iter().filter_map(|body| {
                let object = serde_json::from_slice(&body.json).ok()?;
                Some(if body.sensitive { masked(&object) } else { object })
            });
            Copies {
                source: full_name(&draft.key),
                member: member.clone(),
                terms: placement.terms,
                objects: objects.collect(),
            }
        });
        copies.collect()
    }

    fn fail(&mut self, manifest: &Manifest, why: &str) {
        note(format!("error: {}: {why}", manifest.title()));
        self.failed = true;
    }
}
