//! The tutorial, run as it stands.

use fedsync_e2e::{
    manual::{Page, Step},
    *,
};

/// These only look, so they are run again until the fleet has caught up, as a person would.
const LOOKING: [&str; 4] = ["fedsync status", "fedsync explain", "fedsync tree", " get "];

#[test]
fn each_command_of_the_tutorial_works_and_prints_what_the_page_shows() {
    let (terminal, port) = (Terminal::on_empty_clusters(), Port::reserve());
    let mut blocks = Page::read("docs/tutorial.md").blocks.into_iter();
    assert_eq!(blocks.next().unwrap().code, "make playground ARGS=--empty\n");
    let (mut daemon, mut compared) = (None, 0);
    for block in blocks {
        if block.language == "yaml" {
            std::fs::write(terminal.dir.join(block.title().unwrap()), &block.code).unwrap();
        }
        for mut step in block.steps() {
            step.line = step.line.replace("127.0.0.1:8080", &port.address().to_string());
            compared += step.output.len();
            if let Some(line) = step.line.strip_suffix('&') {
                daemon = Some(Process::spawn(&mut terminal.command(&format!("exec {line}"))));
            } else if step.line == "kill %1" {
                let daemon = daemon.take().unwrap();
                daemon.signal(Signal::TERM);
                assert!(daemon.wait_exit().success());
            } else if LOOKING.iter().any(|words| step.line.contains(words)) {
                wait_for(&block.place, || take(&terminal, &step));
            } else {
                take(&terminal, &step).unwrap_or_else(|fault| panic!("{}: {fault}", block.place));
            }
        }
    }
    assert!(daemon.is_none() && compared > 20, "the page was not read as it is meant");
}

fn take(terminal: &Terminal, step: &Step) -> Result<(), String> {
    let output = run(&mut terminal.command(&format!("exec 2>&1\n{}", step.line)));
    match (output.code, first_missing(&step.output, &output.stdout)) {
        (0, None) => Ok(()),
        (code, missing) => Err(format!("`{}` ends with {code}, and lacks {missing:?}:\n{}", step.line, output.stdout)),
    }
}

/// The first line that is shown and was not printed in its turn. `...` stands for the rest of a line.
fn first_missing<'a>(shown: &'a [String], printed: &str) -> Option<&'a String> {
    let mut printed = printed.lines().map(steady_words);
    shown.iter().find(|line| match line.strip_suffix("...").map(steady_words) {
        Some(start) => !start.is_empty() && !printed.any(|line| line.starts_with(&start)),
        None => !printed.any(|printed| printed == steady_words(line)),
    })
}

/// A line's words, less what differs from run to run: ages, revisions and versions of Kubernetes.
fn steady_words(line: &str) -> Vec<&str> {
    let varies = |word: &str| {
        let word = word.trim_matches(|it: char| it.is_ascii_punctuation());
        let is_age = word.starts_with(|it: char| it.is_ascii_digit()) && word.ends_with(['s', 'm']);
        is_age || word.starts_with("v1.") || word.len() == 8 && word.chars().all(|it| it.is_ascii_hexdigit())
    };
    line.split_whitespace().map(|word| if varies(word) { "*" } else { word }).collect()
}

#[test]
fn only_ages_revisions_and_versions_may_differ_from_what_is_shown() {
    let shown = ["web  True  2/2  4s  5f1c9a02".to_owned(), "...".into(), "us-1: exceeded ...".into()];
    let missing = |printed| first_missing(&shown, printed).cloned();
    assert_eq!(missing("NAME\nweb True 2/2 1m3s 00aa11bb\nus-1: exceeded quota"), None);
    assert_eq!(missing("web True 1/2 4s 5f1c9a02\nus-1: exceeded quota"), Some(shown[0].clone()));
    assert_eq!(missing("us-1: exceeded quota\nweb True 2/2 4s 5f1c9a02"), Some(shown[2].clone()));
}
