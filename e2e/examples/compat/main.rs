//! Checks the two promises to users of the released version: what they wrote against it keeps
//! working, and what it stored opens whole.
//!
//! What the release offers is read from its binary and its checkout, which `scripts/released.sh`
//! provides. So nothing here lists flags, metrics, fields or values.

mod chart;
mod cli;
mod fleet;
mod metrics;
mod report;
mod rest;
mod rollback;
mod schema;
mod states;
mod upgrade;
mod version;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, ValueEnum};

use self::{fleet::Crds, report::Report, version::Version};

#[derive(Parser)]
struct Args {
    /// The directory that scripts/released.sh prints.
    released: PathBuf,
    /// Run only these parts.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Flags, CRDs, manifests and config files; needs no cluster
    Files,
    /// Helm values; needs no cluster
    Chart,
    /// An upgrade that finishes the open work under the released CRDs
    OldCrds,
    /// An upgrade that finishes it under the new CRDs
    NewCrds,
    /// A return to the release, under sources that it cannot read
    Rollback,
}

fn main() -> ExitCode {
    let Args { released, only } = Args::parse();
    let (old, new) = (Version::released(&released), Version::current());
    let mut report = Report::new();
    for part in Part::value_variants().iter().filter(|part| only.is_empty() || only.contains(part)) {
        match part {
            Part::Files => {
                cli::compare_flags(&old, &new, &mut report);
                schema::compare_crds(&old.crds(), &new.crds(), &mut report);
                cli::compare_on_files(&old, &new, &mut report);
            }
            Part::Chart => chart::compare(&old, &new, &mut report),
            Part::OldCrds => upgrade::run(&old, &new, Crds::Old, &mut report),
            Part::Rollback => rollback::run(&old, &new, &mut report),
            Part::NewCrds => upgrade::run(&old, &new, Crds::New, &mut report),
        }
    }
    report.finish()
}
