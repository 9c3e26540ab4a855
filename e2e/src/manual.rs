//! Reads the pages of the manual: their headings, links and examples.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// A Markdown file of the checkout.
#[derive(Default)]
pub struct Page {
    /// From the checkout's root.
    pub path: String,
    /// What a link may name after `#`.
    pub anchors: BTreeSet<String>,
    /// The targets of its links and images, as they are written.
    pub links: Vec<String>,
    /// Its blocks of code, in order.
    pub blocks: Vec<Block>,
}

/// A block of code.
pub struct Block {
    /// The page and line, for a failure's message.
    pub place: String,
    /// Empty if it names none.
    pub language: String,
    /// Its lines, without the indentation of a list around it.
    pub code: String,
}

/// A command of an example.
pub struct Step {
    /// The command, with its continuation lines.
    pub line: String,
    /// What the page shows it printing.
    pub output: Vec<String>,
}

/// The checkout's root.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the harness lies in the checkout")
}

/// The Markdown files in the root, and all below `docs`.
pub fn pages() -> Vec<Page> {
    let files = entries(root()).into_iter().chain(files_below(&root().join("docs")));
    let pages = files.filter(|file| file.extension().is_some_and(|extension| extension == "md"));
    pages
        .map(|file| Page::read(&file.strip_prefix(root()).expect("a file of the checkout").to_string_lossy()))
        .collect()
}

/// The files in a directory and in all below it.
pub fn files_below(dir: &Path) -> Vec<PathBuf> {
    entries(dir).into_iter().flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

fn entries(dir: &Path) -> BTreeSet<PathBuf> {
    let entries = std::fs::read_dir(dir).unwrap_or_else(|error| panic!("cannot list {}: {error}", dir.display()));
    entries.flatten().map(|entry| entry.path()).collect()
}

impl Page {
    /// Reads the page at a path from the root.
    pub fn read(path: &str) -> Self {
        let text = std::fs::read_to_string(root().join(path));
        Self::parse(path, &text.unwrap_or_else(|error| panic!("cannot read {path}: {error}")))
    }

    /// The page that `markdown` would be at `path`.
    pub fn parse(path: &str, markdown: &str) -> Self {
        let (mut page, mut text) = (Self { path: path.into(), ..Self::default() }, String::new());
        let mut language = String::new();
        for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string())
                }
                Event::Start(Tag::Heading { .. } | Tag::CodeBlock(CodeBlockKind::Indented)) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    (language, text) = (info.into_string(), String::new())
                }
                Event::Text(part) | Event::Code(part) => text += &part,
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text),
                Event::End(TagEnd::CodeBlock) => page.blocks.push(Block {
                    place: format!("{path}:{}", markdown[..range.start].matches('\n').count() + 1),
                    language: std::mem::take(&mut language),
                    code: std::mem::take(&mut text),
                }),
                _ => {}
            }
        }
        page
    }

    /// As GitHub names a heading.
    fn add_anchor(&mut self, heading: &str) {
        let kept = heading.to_lowercase().replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "");
        let name = kept.replace(' ', "-");
        let mut names = [name.clone()].into_iter().chain((1..).map(|count| format!("{name}-{count}")));
        self.anchors.extend(names.find(|name| !self.anchors.contains(name)));
    }
}

impl Block {
    /// What a first line such as `# config.yaml` says.
    pub fn title(&self) -> Option<&str> {
        self.code.lines().next()?.strip_prefix("# ")?.split([' ', ',', ':']).next()
    }

    /// The commands of an `sh` or a `console` block.
    pub fn steps(&self) -> Vec<Step> {
        let prompt = match &*self.language {
            "sh" => "",
            "console" => "$ ",
            _ => return Vec::new(),
        };
        let mut steps: Vec<Step> = Vec::new();
        for line in self.code.lines().filter(|line| !line.trim().is_empty()) {
            match (steps.last_mut(), line.strip_prefix(prompt)) {
                (Some(step), _) if step.line.ends_with(['\\', '|']) => step.line += &format!("\n{line}"),
                (_, Some(command)) => steps.push(Step { line: command.into(), output: Vec::new() }),
                (Some(step), None) => step.output.push(line.into()),
                (None, None) => {}
            }
        }
        steps
    }
}
