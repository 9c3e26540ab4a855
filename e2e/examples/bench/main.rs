//! Measures fedsync on real API servers, beside a direct writer in the same run.
//!
//! docs/performance.md gives the method. A missed target is printed as such, and is no error.

mod agent;
mod churn;
mod content;
mod costly;
mod definition;
mod failover;
mod fleet;
mod growth;
mod history;
mod inventory;
mod links;
mod page;
mod recovery;
mod results;
mod scale;
mod thousand;
mod throughput;

use std::{path::PathBuf, time::Duration};

use clap::{Parser, ValueEnum};
use results::Results;

#[derive(Parser)]
struct Args {
    /// What to measure. The default is all but `churn`.
    parts: Vec<Part>,
    /// Draw each figure against its target, as SVG.
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// How long `churn` runs.
    #[arg(long, default_value_t = 60)]
    minutes: u64,
    /// How many costly sources and definitions `generated` makes.
    #[arg(long, default_value_t = 30)]
    seeds: u64,
    /// The first of their seeds.
    #[arg(long, default_value_t = 0)]
    first: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Workload,
    Thousand,
    Inventory,
    Flaps,
    Links,
    Chart,
    Bundle,
    History,
    Costly,
    Generated,
    Growth,
    Recovery,
    Definition,
    Failover,
    Throughput,
    Agent,
    Scale,
    Footprint,
    Members,
    Parked,
    Page,
    Churn,
}

fn main() -> std::io::Result<()> {
    let mut args = Args::parse();
    if args.parts.is_empty() {
        args.parts.extend(Part::value_variants().iter().filter(|part| **part != Part::Churn));
    }
    println!("Members are registered with qps: {}, so the rate limiter is out of the way.", fleet::QPS);
    let mut results = Results::default();
    for part in args.parts {
        println!("\n{part:?}");
        match part {
            Part::Workload => thousand::workload(&mut results),
            Part::Thousand => thousand::members(&mut results),
            Part::Inventory => inventory::run(&mut results),
            Part::Flaps => links::flaps(&mut results),
            Part::Links => links::slow(&mut results),
            Part::Chart => content::chart(&mut results),
            Part::Bundle => content::bundle(&mut results),
            Part::History => history::run(&mut results),
            Part::Costly => costly::listed(&mut results),
            Part::Generated => costly::generated(&mut results, args.first..args.first + args.seeds),
            Part::Growth => growth::run(&mut results),
            Part::Recovery => recovery::run(&mut results),
            Part::Definition => definition::run(&mut results),
            Part::Failover => failover::run(&mut results),
            Part::Throughput => throughput::run(&mut results),
            Part::Agent => agent::run(&mut results),
            Part::Scale => scale::sources(&mut results),
            Part::Footprint => scale::footprint(&mut results),
            Part::Members => scale::members(&mut results),
            Part::Parked => scale::parked(&mut results),
            Part::Page => page::run(&mut results),
            Part::Churn => churn::run(&mut results, Duration::from_secs(args.minutes * 60)),
        }
    }
    println!("\n{}", results.verdict());
    args.plot.map_or(Ok(()), |path| std::fs::write(path, results.plot()))
}
