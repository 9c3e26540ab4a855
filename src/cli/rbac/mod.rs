//! `fedsync rbac`: prints, in one go, all the roles that sources need in a member.
//!
//! ```text
//! host, files ─ inputs ─▶ Source ─ uses ─▶ Uses ─ rights ─▶ Rights ─ manifests ─▶ roles and bindings
//! ```

mod inputs;
mod manifests;
mod members;
mod namespaces;
mod plurals;
mod refusals;
mod rights;
mod rule;
mod uses;

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;

use self::{inputs::Inputs, namespaces::Namespaces, plurals::Plurals, refusals::Refusals, rights::Rights, uses::Uses};
use super::{
    preview::ContentFlags,
    shared::{
        files,
        host::HostFlags,
        target::Target,
        terminal::{self, Format, note},
    },
};
use crate::{
    api::marks::RIGHTS_OF,
    config::Config,
    model::{SourceKey, is_dns_label, is_dns_subdomain},
    view::{names::full_name, text::some_of},
};

/// The account that `fedsync join` makes.
const JOINED: &str = "system:serviceaccount:fedsync-member:fedsync";

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Apply the output to the member. It only adds rights, so a rollback or a pending deletion keeps those that it needs.
With -f, the host is asked only if --kubeconfig or --context is given, or if the files do not suffice.

Examples:
  fedsync rbac fr/web -n shop --member us-1 > roles.yaml   # then: kubectl --context us-1 apply -f roles.yaml
  fedsync rbac fr/web webapp/storefront -n shop            # for all their members
  fedsync rbac -f web.yaml --config config.yaml --user fedsync@example.com")]
pub struct Args {
    /// The sources, on the host
    #[arg(value_name = "KIND/NAME", required_unless_present = "filenames", conflicts_with = "filenames")]
    targets: Vec<Target>,
    /// A file or directory of sources, with their definitions and templates; - is standard input
    #[arg(short, long = "filename", value_name = "FILE")]
    filenames: Vec<PathBuf>,
    /// Only what this member needs; may be repeated [default: what any of their members needs]
    #[arg(short, long = "member", value_name = "NAME", value_parser = Target::member, value_delimiter = ',')]
    members: Vec<String>,
    /// fedsync's config file, for the members' labels, tenancy and the federation's name
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// fedsync's account in the member [default: the one that the member has refused, else fedsync-member/fedsync]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = account)]
    service_account: Option<String>,
    /// The user that fedsync is in the member, if it is no ServiceAccount
    #[arg(long, value_name = "NAME", value_parser = user, conflicts_with = "service_account")]
    user: Option<String>,
    /// Print no Namespace, since the member has them all
    #[arg(long)]
    skip_namespaces: bool,
    /// yaml prints one document for each object; json prints a List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    content: ContentFlags,
}

/// One source, with what it does in the members and what they have refused it.
struct Examined {
    key: SourceKey,
    uses: Uses,
    refusals: Refusals,
}

fn account(text: &str) -> Result<String, &'static str> {
    match text.split_once('/') {
        Some((namespace, name)) if is_dns_label(namespace) && is_dns_subdomain(name) => {
            Ok(format!("system:serviceaccount:{namespace}:{name}"))
        }
        _ => Err("use NAMESPACE/NAME, such as fedsync-member/fedsync"),
    }
}

fn user(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("a user needs a name") } else { Ok(text.into()) }
}

pub async fn run(args: Args, flags: HostFlags) -> Result<ExitCode> {
    let config = args.config.as_deref().map(files::config).transpose()?;
    let (inputs, sources) = gather(&args, config.as_ref(), &flags).await?;
    let subject = match args.user.as_ref().or(args.service_account.as_ref()) {
        Some(given) => given.clone(),
        None => refused_user(&sources)?,
    };
    let plurals = Plurals::find(&inputs, sources.iter().map(|source| &source.uses)).await;
    let mut namespaces = Namespaces::new(&inputs, &args.members, args.skip_namespaces);
    if sources.iter().any(|source| !source.uses.brought.is_empty()) {
        let federation = inputs.federation(config.as_ref()).await;
        sources.iter().for_each(|source| namespaces.bring(&source.key, &source.uses, federation.as_deref()));
    }

    let (mut roles, mut notes) = (Vec::new(), plurals.notes());
    for Examined { key, uses, refusals } in &sources {
        let writer = uses.identity.as_deref().or(refusals.account.as_deref());
        let mut rights = Rights::new(uses, &plurals, &subject, writer);
        rights.add_for_rollback(&refusals.escalations);
        rights.widen(|namespace| namespaces.must_stay_absent(namespace));
        roles.extend(manifests::roles(key, &rights, &mut namespaces)?);
        let tenancy = (config.is_none() && writer.is_none() && !key.namespace().is_empty())
            .then(|| "note: it is taken to write as fedsync itself; if tenancy names an account, give --config".into());
        let own = uses.notes.iter().cloned().chain(tenancy).chain(rights.warnings());
        notes.extend(own.map(|line| line.replacen(": ", &format!(": {}: ", full_name(key)), 1)));
    }
    notes.extend(namespaces.notes());
    notes.push(format!("note: fedsync is taken to be {subject} in the member"));
    notes.push(format!("note: roles that were applied earlier stay; they have the label {RIGHTS_OF}"));
    notes.iter().for_each(note);

    let objects = [namespaces.objects(), roles].concat();
    match args.output {
        Format::Json => Format::Json.print(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?,
        Format::Yaml => terminal::write(terminal::yaml_stream(&objects)?.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn gather(args: &Args, config: Option<&Config>, flags: &HostFlags) -> Result<(Inputs, Vec<Examined>)> {
    let manifests = files::read_to_apply(&args.filenames)?;
    let contents = args.content.open(config.and_then(|config| config.tenancy.clone()))?;
    let examine = |mut inputs: Inputs| {
        inputs.fleet = inputs.fleet.map(|fleet| if fleet.is_partial { fleet.with_names(&args.members) } else { fleet });
        for name in &args.members {
            let is_known = inputs.fleet.as_ref().is_none_or(|fleet| fleet.clusters().any(|it| it.name == *name));
            ensure!(
                is_known,
                "no member {name} is registered{}",
                if args.config.is_some() { " in this config" } else { "" }
            );
        }
        let one = |source: &inputs::Source| {
            let uses = Uses::of(source, &inputs, &args.members, &contents).with_context(|| full_name(&source.key))?;
            let refusals = Refusals::read(source, &args.members, &uses, config.is_some());
            Ok(Examined { key: source.key.clone(), uses, refusals })
        };
        let sources = inputs.sources.iter().map(one).collect::<Result<Vec<_>>>()?;
        Ok((inputs, sources))
    };
    let from_host = async || Inputs::from_host(flags.connect().await?, &args.targets, &manifests, config).await;
    if !args.targets.is_empty() || flags.kubeconfig.is_some() || flags.context.is_some() {
        return examine(from_host().await?);
    }
    match Inputs::from_files(&manifests, flags.namespace.as_deref().unwrap_or("default"), config).and_then(examine) {
        Err(lack) if lack.is::<inputs::Lacking>() => {
            examine(from_host().await.map_err(|error| anyhow!("{lack:#}; the host was asked too: {error:#}"))?)
        }
        examined => examined,
    }
}

fn refused_user(sources: &[Examined]) -> Result<String> {
    let users: BTreeSet<&str> = sources.iter().flat_map(|source| &source.refusals.users).map(String::as_str).collect();
    if users.len() > 1 {
        bail!("the members know fedsync as {}; choose with --member, --service-account or --user", some_of(users, 5));
    }
    Ok(users.first().unwrap_or(&JOINED).to_string())
}
