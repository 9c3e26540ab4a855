//! Everything that reaches the terminal. Text from files and clusters is made harmless here, and a
//! closed pipe is an error to return, never a panic.

use std::io::{self, BufRead, IsTerminal, Write};

use anyhow::{Result, bail};
use comfy_table::{Cell, Color, presets};
use serde::Serialize;

use crate::{model::steers, view::Tone};

/// A format for programs to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

/// Whoever read standard output has gone, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct Closed;

/// Text for people, built line by line.
#[derive(Default)]
pub struct Page {
    text: String,
    coloured: bool,
}

impl Page {
    /// A page that has colour if standard output is a terminal that wants it.
    pub fn new() -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { text: String::new(), coloured: can_redraw() && !refused }
    }

    pub fn line(&mut self, text: impl AsRef<str>) {
        self.toned(Tone::Plain, text);
    }

    pub fn toned(&mut self, tone: Tone, text: impl AsRef<str>) {
        let text = harmless(text.as_ref());
        match colour(tone).filter(|_| self.coloured) {
            Some((code, _)) => self.text += &format!("\x1b[{code}m{text}\x1b[0m\n"),
            None => self.text += &format!("{text}\n"),
        }
    }

    /// An indented `Label:  text` line. An empty label continues the one above.
    pub fn field(&mut self, label: &str, text: impl AsRef<str>) {
        let label = if label.is_empty() { String::new() } else { format!("{label}:") };
        self.line(format!("  {label:<11} {}", text.as_ref()));
    }

    /// Starts a new paragraph.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Aligned columns without rules, as kubectl prints them.
    pub fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<(Tone, String)>>) {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(header.iter().map(|title| harmless(title)));
        if !self.coloured {
            table.force_no_tty();
        }
        table.add_rows(rows.into_iter().map(|row| row.into_iter().map(cell).collect::<Vec<_>>()));
        table.column_iter_mut().for_each(|column| {
            column.set_padding((0, 2));
        });
        self.text += &table.trim_fmt();
        self.text.push('\n');
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn print(&self) -> Result<()> {
        write(self.text.as_bytes())
    }
}

fn colour(tone: Tone) -> Option<(u8, Color)> {
    match tone {
        Tone::Plain => None,
        Tone::Good => Some((32, Color::DarkGreen)),
        Tone::Wait => Some((33, Color::DarkYellow)),
        Tone::Bad => Some((31, Color::DarkRed)),
    }
}

fn cell((tone, text): (Tone, String)) -> Cell {
    let cell = Cell::new(harmless(&text));
    match colour(tone) {
        Some((_, colour)) => cell.fg(colour),
        None => cell,
    }
}

pub fn plain(text: impl ToString) -> (Tone, String) {
    (Tone::Plain, text.to_string())
}

/// Whether standard output is a terminal that understands escape codes.
pub fn can_redraw() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Writes bytes that are known to be harmless.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        Err(error) => bail!("cannot write to standard output: {error}"),
    }
}

/// One line on standard output.
pub fn say(text: impl AsRef<str>) -> Result<()> {
    write(format!("{}\n", harmless(text.as_ref())).as_bytes())
}

/// One line on standard error. If that is closed there is nobody left to tell.
pub fn note(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", harmless(text.as_ref()));
}

/// Asks on standard error and reads the answer from standard input.
pub fn confirm(question: &str) -> Result<bool> {
    let _ = write!(io::stderr(), "{} [y/N] ", harmless(question));
    let mut answer = String::new();
    if io::stdin().lock().read_line(&mut answer)? == 0 {
        note("");
        bail!("no answer on standard input; --yes goes ahead without asking");
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

impl Format {
    pub fn print(self, value: &impl Serialize) -> Result<()> {
        let text = match self {
            Self::Json => json(value)?,
            Self::Yaml => yaml(value)?,
        };
        write(text.as_bytes())
    }
}

fn json(value: &impl Serialize) -> Result<String> {
    // serde_json leaves C1 controls and direction marks as they are. They can only be inside strings.
    let mut text = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        if c != '\n' && steers(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    Ok(text + "\n")
}

/// One YAML document.
pub fn yaml(value: &impl Serialize) -> Result<String> {
    let text = serde_saphyr::to_string(value)?;
    // JSON is YAML too, and can escape any character without changing the value.
    if text.contains(|c| steers(c) && c != '\n' && c != '\t') { json(value) } else { Ok(text) }
}

/// YAML documents, each after a `---`.
pub fn yaml_stream<T: Serialize>(values: &[T]) -> Result<String> {
    values.iter().map(|value| Ok(format!("---\n{}", yaml(value)?))).collect()
}

/// `text` on one line, unable to steer a terminal.
pub fn harmless(text: &str) -> String {
    text.replace(steers, " ")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HOSTILE: &str = "a\x1b[2Jb\u{9b}31mc\u{202e}d\re\u{7f}";

    #[test]
    fn no_part_of_a_page_can_steer_the_terminal() {
        let mut page = Page::default();
        page.line(HOSTILE);
        page.field(HOSTILE, HOSTILE);
        page.table(&[HOSTILE], [vec![(Tone::Bad, format!("{HOSTILE}\nforged"))]]);
        assert!(!page.text().contains(|c| steers(c) && c != '\n'), "{:?}", page.text());
        assert_eq!(page.text().lines().count(), 4);
    }

    #[test]
    fn documents_are_harmless_and_keep_their_values() {
        let long = "word  ".repeat(40);
        for text in [HOSTILE, "\u{202e}", "no", "7", "1e3", "0o7", "~", "a\n\tb\n\n", " x\ny", "\r\n", "", &long] {
            let value = json!({"text": text, text: [text]});
            for document in [json(&value).unwrap(), yaml(&value).unwrap()] {
                assert!(!document.contains(|c| steers(c) && c != '\n' && c != '\t'), "{document:?}");
                assert_eq!(serde_saphyr::from_str::<Value>(&document).unwrap(), value, "{document:?}");
            }
        }
    }
}
