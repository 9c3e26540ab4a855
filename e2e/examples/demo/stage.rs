//! Prints the story, runs its commands and checks what they say.

use fedsync_e2e::*;

pub fn step(title: &str) {
    println!("\n== {title}");
}

pub fn apply(fleet: &Scenario, file: &str, manifest: &str) {
    fleet.write_file(file, manifest.as_bytes());
    print!("\n$ cat {file}\n{manifest}");
    show(fleet, &format!("kubectl apply -f {file}"), &["created"]);
}

/// Runs a kubectl or fedsync command, prints it and its output, and checks the output.
pub fn show(fleet: &Scenario, command: &str, expected: &[&str]) {
    show_exit(fleet, command, 0, expected);
}

/// [`show`] for a command that must end with this code. If that is not 0, its errors are shown too.
pub fn show_exit(fleet: &Scenario, command: &str, code: i32, expected: &[&str]) {
    let words: Vec<&str> = command.split_whitespace().collect();
    let quoted = words.iter().map(|word| if word.contains('{') { format!("'{word}'") } else { word.to_string() });
    println!("\n$ {}", quoted.collect::<Vec<_>>().join(" "));
    let output = match words[0] {
        "kubectl" => fleet.kubectl(&words[1..]),
        _ => fleet.cli(&words[1..]),
    };
    assert_eq!(output.code, code, "{}", output.stderr);
    let printed =
        if code == 0 { output.stdout } else { format!("{}{}(exit code {code})", output.stdout, output.stderr) };
    println!("{}", printed.trim_end());
    for text in expected {
        assert_contains(&printed, text);
    }
}
