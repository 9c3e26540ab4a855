//! The command line: one file or folder per subcommand. `shared`, `preview` and `packing` hold what several need.

mod agent;
mod approve;
mod approve_deletes;
mod completions;
mod crds;
mod diff;
mod explain;
mod freeze;
mod history;
mod import;
mod join;
mod pack;
mod packing;
mod preview;
mod prune;
mod rbac;
mod render;
mod retry;
mod rollback;
mod run;
mod shared;
mod status;
mod suspend;
mod tree;
mod ui;
mod unjoin;
mod validate;

use std::{ffi::OsString, path::Path, process::ExitCode};

use anyhow::{Result, ensure};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::shared::{
    host::{Host, HostFlags},
    terminal::{Closed, note},
};

/// What a shell reports of a program that SIGPIPE has ended.
const PIPE_CLOSED: u8 = 141;

/// Keeps federated resources in sync across Kubernetes clusters.
#[derive(Parser)]
#[command(
    name = "fedsync",
    version,
    after_help = "\
Examples:
  fedsync join eu-1 --member-context eu-admin --register   # add a member
  fedsync status -A                                        # what is wrong?
  fedsync explain fr/web -n shop                           # why, and how do I fix it?

`fedsync COMMAND --help` has examples of each. Linked as kubectl-fedsync, it is `kubectl fedsync`."
)]
struct Cli {
    #[command(flatten)]
    host: HostFlags,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show members and sources, troubles first and grouped by cause
    Status(OnHost<status::Args>),
    /// Say why a source or a member is as it is, and how to fix it
    Explain(OnHost<explain::Args>),
    /// Show a source's objects in each member, with their state, health and version
    Tree(OnHost<tree::Args>),
    /// Serve a read-only web page of the fleet, on this machine
    Ui(OnHost<ui::Args>),
    /// Try again at once
    Retry(OnHost<retry::Args>),
    /// Stop all writes for a source, a member or a definition
    Suspend(OnHost<suspend::Args>),
    /// Undo suspend
    Resume(OnHost<suspend::Args>),
    /// Let the next stage of a rollout start
    Approve(OnHost<approve::Args>),
    /// List a source's revisions
    History(OnHost<history::Args>),
    /// Give every member an earlier revision, and leave the spec as it is
    Rollback(OnHost<rollback::Args>),
    /// Keep new revisions and removals out of members for a while
    Freeze(OnHost<freeze::FreezeArgs>),
    /// Undo freeze
    Thaw(OnHost<freeze::ThawArgs>),
    /// List the deletions that are held back, and release them
    ApproveDeletes(OnHost<approve_deletes::Args>),
    /// List the copies whose source no longer exists, and delete them
    Prune(OnHost<prune::Args>),
    /// Check config files, sources and definitions, with no cluster
    Validate(validate::Args),
    /// Print the copies that each member would get, with no cluster
    Render(render::Args),
    /// Show what applying files would create, change and delete in each member
    Diff(OnHost<diff::Args>),
    /// Print all the roles that sources need in a member
    Rbac(OnHost<rbac::Args>),
    /// Print a source for manifests or a chart of any size, with no cluster
    Pack(pack::Args),
    /// Give fedsync an identity in a cluster, and make that a member
    Join(OnHost<join::Args>),
    /// Undo join, and leave the copies where they are
    Unjoin(OnHost<unjoin::Args>),
    /// Convert another tool's objects
    #[command(
        subcommand,
        after_help = "Examples:\n  fedsync import kubefed > sources.yaml\n  fedsync import helm web -n shop --member-context eu-1 > web.yaml"
    )]
    Import(import::Tool),
    /// Run the daemon
    Run(run::Args),
    /// Run the agent, in a member that the host does not reach
    Agent(agent::Args),
    /// Print the CustomResourceDefinitions that the host needs
    #[command(after_help = "Example:\n  fedsync crds | kubectl apply --server-side -f -")]
    Crds,
    /// Print a shell's completion script
    Completions(completions::Args),
}

// A subcommand that talks to the host.
#[derive(clap::Args)]
struct OnHost<T: clap::Args> {
    #[command(flatten)]
    args: T,
    #[command(flatten)]
    host: HostFlags,
}

impl<T: clap::Args> OnHost<T> {
    fn run(self, earlier: HostFlags, run: impl AsyncFnOnce(T, Host) -> Result<ExitCode>) -> Result<ExitCode> {
        block_on(async { run(self.args, self.host.or(earlier).connect().await?).await })
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let Cli { host, command } = parse();
    let on_error = if matches!(command, Command::Diff(_)) { diff::ERROR.into() } else { ExitCode::FAILURE };
    dispatch(command, host).unwrap_or_else(|error| {
        if error.is::<Closed>() {
            return PIPE_CLOSED.into();
        }
        note(format!("error: {}", crate::model::printable(&format!("{error:#}"))));
        on_error
    })
}

fn parse() -> Cli {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-fedsync");
    let command = Cli::command().bin_name(if is_plugin { "kubectl fedsync" } else { "fedsync" });
    parse_from(command, std::env::args_os().collect()).unwrap_or_else(|error| error.exit())
}

/// An alias may put the host's flags before any subcommand. Those that need no cluster take the namespace from there.
fn parse_from(command: clap::Command, words: Vec<OsString>) -> Result<Cli, clap::Error> {
    let mut matches = command.clone().try_get_matches_from(&words)?;
    if let Some(namespace) = matches.get_one::<String>("namespace")
        && let Some((name @ ("validate" | "render" | "pack"), own)) = matches.subcommand()
        && !matches!(own.try_get_one("cluster_scoped"), Ok(Some(true)))
    {
        let namespace: &'static str = namespace.clone().leak();
        let command = command.mut_subcommand(name, |it| it.mut_arg("namespace", |arg| arg.default_value(namespace)));
        matches = command.try_get_matches_from(&words)?;
    }
    Cli::from_arg_matches(&matches)
}

fn dispatch(command: Command, host: HostFlags) -> Result<ExitCode> {
    // A daemon that ignored `--context` would manage the wrong cluster.
    ensure!(
        !matches!(command, Command::Run(_)) || host == HostFlags::default(),
        "this subcommand takes flags only after its name; see its --help"
    );
    match command {
        Command::Status(command) => command.run(host, status::run),
        Command::Explain(command) => command.run(host, explain::run),
        Command::Tree(command) => command.run(host, tree::run),
        Command::Ui(command) => block_on(ui::run(command.args, command.host.or(host))),
        Command::Retry(command) => command.run(host, retry::run),
        Command::Suspend(command) => command.run(host, suspend::suspend),
        Command::Resume(command) => command.run(host, suspend::resume),
        Command::Approve(command) => command.run(host, approve::run),
        Command::History(command) => command.run(host, history::run),
        Command::Rollback(command) => command.run(host, rollback::run),
        Command::Freeze(command) => command.run(host, freeze::freeze),
        Command::Thaw(command) => command.run(host, freeze::thaw),
        Command::ApproveDeletes(command) => command.run(host, approve_deletes::run),
        Command::Prune(command) => command.run(host, prune::run),
        Command::Validate(args) => validate::run(args),
        Command::Render(args) => render::run(args),
        Command::Diff(command) => command.run(host, diff::run),
        Command::Rbac(command) => block_on(rbac::run(command.args, command.host.or(host))),
        Command::Pack(args) => pack::run(args),
        Command::Join(command) => block_on(join::run(command.args, command.host.or(host))),
        Command::Unjoin(command) => block_on(unjoin::run(command.args, command.host.or(host))),
        Command::Import(tool) => block_on(import::run(tool, host)),
        Command::Run(args) => run::run(args).map(|()| ExitCode::SUCCESS),
        Command::Agent(args) => agent::run(args).map(|()| ExitCode::SUCCESS),
        Command::Crds => crds::run().map(|()| ExitCode::SUCCESS),
        Command::Completions(args) => completions::run(args, Cli::command()),
    }
}

fn block_on(work: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    // Rendering recurses as deep as its limits allow, which the daemon gives the same stack.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(8 << 20)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    // A name lookup or a plugin that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words of each example in the help of `command` and its subcommands.
    fn examples(command: &clap::Command) -> Vec<Vec<String>> {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let lines = help.lines().filter(|line| line.starts_with("  fedsync "));
        let words =
            |line: &str| line.split(['#', '|', '>']).next().unwrap().split_whitespace().map(String::from).collect();
        let own: Vec<_> = lines.map(words).collect();
        assert!(!own.is_empty(), "the help of {} has no example", command.get_name());
        own.into_iter().chain(command.get_subcommands().flat_map(examples)).collect()
    }

    #[test]
    fn every_command_has_examples_and_each_one_parses() {
        Cli::command().debug_assert();
        for example in examples(&Cli::command()) {
            assert_eq!(Cli::try_parse_from(&example).err().map(|error| error.to_string()), None, "{example:?}");
        }
    }
}
