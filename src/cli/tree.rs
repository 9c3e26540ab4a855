//! `fedsync tree`: a source's objects in each member, with their state, their health and the version there.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::shared::{
    host::Host,
    host_check::warn_of_silence,
    target::Target,
    terminal::{Format, Page},
};
use crate::view::{
    Severity, SourceView, Tone,
    explain::alike,
    text::{count, some_of},
    tree::{Branch, Health, Leaf, Tree, tree},
};

/// How many members a branch names, and how many branches and untroubled objects in each are shown.
const NAMES: usize = 8;
const BRANCHES: usize = 12;
const LEAVES: usize = 40;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Members that stand alike share a branch. What the status cannot tell is shown as Unknown.

Examples:
  fedsync tree fr/web -n shop
  fedsync tree cfr/ingress --member us-1 --full
  fedsync tree webapp/store -n shop -o json")]
pub struct Args {
    /// The source
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    /// Only this member; may be repeated
    #[arg(short, long = "member", value_name = "NAME", value_parser = Target::member, value_delimiter = ',')]
    members: Vec<String>,
    /// Every member and every object, however many there are
    #[arg(long)]
    full: bool,
    /// Print it for a program to read
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let target = args.target.locate(&host).await?;
    ensure!(target.is_source(), "{0} is not a source; try `fedsync explain {0}`", target.name());
    let mut source = SourceView::read(&target.get(&host).await?);
    host.audience().await?.fit(&mut source.status);
    for name in &args.members {
        let listed = some_of(source.status.clusters.iter().map(|entry| &entry.name), 10);
        let listed = if listed.is_empty() { "none" } else { &listed };
        ensure!(source.entry(name).is_some(), "the status of {} has no member {name}; it has {listed}", target.name());
    }
    warn_of_silence(&host).await;
    let tree = tree(&source, |name| args.members.is_empty() || args.members.iter().any(|asked| asked == name));
    match args.output {
        Some(format) => format.print(&tree)?,
        None => draw(&tree, Page::new(), args.full).print()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn draw(tree: &Tree, mut page: Page, full: bool) -> Page {
    let limit = |most| if full { usize::MAX } else { most };
    let objects = count(tree.object_count as usize, "object");
    let back = if tree.is_rolled_back { "back at " } else { "" };
    let revision = at(&tree.version, &tree.revision).map(|at| format!(", {back}{at}")).unwrap_or_default();
    page.toned(tree.severity.tone(), format!("{}: {}, {objects}{revision}", tree.source, tree.status));
    tree.notes.iter().for_each(|note| page.line(format!("  {note}")));
    let groups = alike(&tree.members);
    let shown = groups.len().min(limit(BRANCHES));
    for (index, (names, branch)) in groups.iter().take(shown).enumerate() {
        let (fork, stem) = if index + 1 == shown { ("└─", "  ") } else { ("├─", "│ ") };
        let runs = at(&branch.version, &branch.revision).unwrap_or("at no known revision".into());
        let names = some_of(names, limit(NAMES));
        page.toned(branch.severity.tone(), format!("{fork} {names}: {}, {runs}", branch.status));
        draw_branch(&mut page, branch, stem, limit(LEAVES));
    }
    if groups.len() > shown {
        let rest: usize = groups.iter().skip(shown).map(|(names, _)| names.len()).sum();
        page.line(format!("and {}; --full shows them, and --member one", count(rest, "more member")));
    }
    page
}

fn draw_branch(page: &mut Page, branch: &Branch, stem: &str, most: usize) {
    branch.messages.iter().for_each(|message| page.line(format!("{stem} │  {message}")));
    let mut untroubled = 0;
    let is_shown = |leaf: &&Leaf| {
        untroubled += usize::from(leaf.reason.is_none());
        leaf.reason.is_some() || untroubled <= most
    };
    let leaves: Vec<&Leaf> = branch.objects.iter().filter(is_shown).collect();
    let left_out = branch.objects.len() - leaves.len();
    let width = leaves.iter().map(|leaf| leaf.object.chars().count()).max().unwrap_or_default();
    for (index, leaf) in leaves.iter().enumerate() {
        let fork = if index + 1 == leaves.len() && left_out == 0 { "└─" } else { "├─" };
        let why = leaf.reason.map(|reason| format!("{reason}: {}", leaf.message)).unwrap_or_default();
        let (state, health) = (format!("{:?}", leaf.state), format!("{:?}", leaf.health));
        let line = format!("{stem} {fork} {:width$}  {state:9}  {health:9}  {why}", leaf.object);
        let tone = leaf.severity.filter(|_| leaf.health != Health::Healthy).map_or(Tone::Plain, Severity::tone);
        page.toned(tone, line.trim_end());
    }
    if left_out > 0 {
        page.line(format!("{stem} └─ and {left_out} more with no problem listed; --full shows them"));
    }
}

fn at(version: &str, revision: &str) -> Option<String> {
    let named = if version.is_empty() { String::new() } else { format!("version {version}, ") };
    (!revision.is_empty()).then(|| format!("{named}revision {revision}"))
}
