//! What happened in a run, in order, to be printed if it fails.

use std::cell::RefCell;

const SHOWN: usize = 2000;

#[derive(Default)]
pub struct Story(RefCell<Vec<String>>);

impl Story {
    /// An edit or a fault. Its time reads like that of the daemon's log.
    pub fn tell(&self, event: impl AsRef<str>) {
        self.0.borrow_mut().push(format!("{:.6} * {}", jiff::Timestamp::now(), event.as_ref()));
    }

    /// The log of a daemon that is about to end.
    pub fn add_log(&self, log: &str) {
        self.0.borrow_mut().extend(log.lines().map(|line| line.chars().take(300).collect()));
    }
}

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let lines = self.0.get_mut();
            lines.sort();
            eprintln!("--- the story\n{}", lines[lines.len().saturating_sub(SHOWN)..].join("\n"));
        }
    }
}
