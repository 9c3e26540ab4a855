//! Prints each check's outcome as it comes. A broken promise does not end the run, so one run shows all.

use std::{process::ExitCode, time::Instant};

const SHOWN: usize = 25;

pub struct Report {
    started: Instant,
    checks: usize,
    failed: usize,
}

impl Report {
    pub fn new() -> Self {
        Self { started: Instant::now(), checks: 0, failed: 0 }
    }

    /// `count` is how many things were compared. None means that the release's were not found.
    pub fn check(&mut self, count: usize, what: &str, mut problems: Vec<String>) {
        if count == 0 {
            problems.push("nothing was found to compare".into());
        }
        self.checks += 1;
        self.failed += usize::from(!problems.is_empty());
        let outcome = if problems.is_empty() { "ok" } else { "FAILED" };
        println!("{:4}s {outcome:6} {count} {what}", self.started.elapsed().as_secs());
        for problem in problems.iter().take(SHOWN) {
            println!("             {problem}");
        }
        if problems.len() > SHOWN {
            println!("             and {} more", problems.len() - SHOWN);
        }
    }

    pub fn finish(self) -> ExitCode {
        println!("{} of {} checks passed", self.checks - self.failed, self.checks);
        if self.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
