//! Parses YAML or JSON into a tree that keeps line numbers and scalars as typed.
//!
//! Aliases and merge keys are resolved here, within limits. No error quotes a value.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Tag};

use super::{Error, text};

/// The largest config file, providers file or kubeconfig, in bytes.
pub const FILE_LIMIT: usize = 4 << 20;
/// The deepest nesting, which bounds every recursion over the tree.
const DEPTH_LIMIT: usize = 100;
/// How many bytes aliases may add to one file.
const ALIAS_LIMIT: usize = 16 << 20;
/// What a node counts towards that, besides its text.
const NODE_WEIGHT: usize = 32;
const SCALAR_MEMORY: usize = 160;
const COLLECTION_MEMORY: usize = 720;

#[derive(Clone)]
pub struct Node {
    pub line: usize,
    pub content: Rc<YamlValue>,
    /// Size and height with aliases expanded.
    weight: usize,
    height: usize,
}

pub enum YamlValue {
    Scalar(String, Style),
    List(Vec<Node>),
    Map(Vec<Pair>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Its type depends on how it looks.
    Plain,
    Text,
    Base64,
}

#[derive(Clone)]
pub struct Pair {
    pub key: String,
    pub line: usize,
    pub value: Node,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&*self.content, YamlValue::Scalar(text, Style::Plain) if super::scalar::is_null(text))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let YamlValue::Map(entries) = &*self.content else { return None };
        entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    pub fn text(&self) -> Option<&str> {
        match &*self.content {
            YamlValue::Scalar(text, _) => Some(text),
            _ => None,
        }
    }
}

/// The documents of a file of at most `limit` bytes, without the empty ones.
pub fn read(bytes: &[u8], limit: usize) -> Result<Vec<Node>, Error> {
    let (mut documents, reading) = (Vec::new(), Reading { limit, tree: usize::MAX, last_key_wins: false });
    read_each(bytes, reading, &mut |document| {
        documents.push(document);
        Ok(())
    })?;
    Ok(documents)
}

#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// The most bytes.
    pub limit: usize,
    /// The most memory that one document may take.
    pub tree: usize,
    /// Helm takes a key that is given twice, and many charts print one.
    pub last_key_wins: bool,
}

type Take<'a> = dyn FnMut(Node) -> Result<(), Error> + 'a;

/// Like [`read`], with only one document in memory at a time.
pub fn read_each(bytes: &[u8], reading: Reading, take: &mut Take<'_>) -> Result<(), Error> {
    let text = text::decode(bytes, reading.limit)?;
    let mut builder = Builder { reading, damaged: text.damaged, ..Builder::default() };
    let mut lines_before = 0;
    for piece in json_pieces(&text.content).unwrap_or_else(|| vec![&text.content]) {
        builder.read(piece, lines_before, take)?;
        lines_before += text::line_after(piece) - 1;
    }
    Ok(())
}

/// Splits JSON objects that follow one another, as `jq` prints them. That is not YAML, but kubectl reads it.
fn json_pieces(text: &str) -> Option<Vec<&str>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut pieces, mut start) = (Vec::new(), 0);
    while let Some(value) = values.next() {
        value.ok()?;
        pieces.push(text.get(start..values.byte_offset())?);
        start = values.byte_offset();
    }
    Some(pieces)
}

#[derive(Default)]
struct Builder {
    reading: Reading,
    damaged: bool,
    finished: Option<Node>,
    /// About the memory of the document so far, as nodes and as the JSON that they become.
    tree: usize,
    open: Vec<Collection>,
    anchors: HashMap<usize, Node>,
    aliased: usize,
}

/// A list or a map whose end has not come yet. A map's children are keys and values in turn.
struct Collection {
    line: usize,
    anchor: usize,
    children: Vec<Node>,
}

impl Builder {
    fn read(&mut self, text: &str, lines_before: usize, take: &mut Take<'_>) -> Result<(), Error> {
        self.anchors.clear();
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| {
                let line = error.marker().line();
                let (line, cause) = pasted_mistake(text, line).unwrap_or_else(|| (line, error.info()));
                Error::at(lines_before + line, format!("not valid YAML: {cause}"))
            })?;
            let line = lines_before + span.start.line();
            self.handle(event, line)?;
            if self.tree > self.reading.tree {
                let message = format!("the document would take more than {} MiB of memory", self.reading.tree >> 20);
                return Err(Error::at(line, message));
            }
            if let Some(document) = self.finished.take() {
                self.tree = 0;
                take(document)?;
            }
        }
        Ok(())
    }

    fn handle(&mut self, event: Event<'_>, line: usize) -> Result<(), Error> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                if self.damaged && text.contains(char::REPLACEMENT_CHARACTER) {
                    return Err(Error::at(line, "the text is not valid UTF-8 or UTF-16: save the file as UTF-8"));
                }
                let weight = NODE_WEIGHT + text.len();
                self.tree += SCALAR_MEMORY + 2 * text.len();
                let content = YamlValue::Scalar(text.into_owned(), style_of(style, tag.as_deref())).into();
                self.add(Node { line, content, weight, height: 0 }, anchor);
                Ok(())
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                self.check_depth(1, line)?;
                self.tree += COLLECTION_MEMORY;
                self.open.push(Collection { line, anchor, children: Vec::new() });
                Ok(())
            }
            Event::SequenceEnd => self.close(|items| Ok(YamlValue::List(items))),
            Event::MappingEnd => {
                let last_key_wins = self.reading.last_key_wins;
                self.close(|children| entries(&children, last_key_wins).map(YamlValue::Map))
            }
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).cloned();
                let node = node.ok_or_else(|| Error::at(line, "an alias refers to a value that contains it"))?;
                self.aliased += node.weight;
                self.tree += node.weight * COLLECTION_MEMORY / (3 * NODE_WEIGHT);
                if self.aliased > ALIAS_LIMIT {
                    let message = format!("aliases expand to more than the limit of {} MiB", ALIAS_LIMIT >> 20);
                    return Err(Error::at(line, message));
                }
                self.check_depth(node.height, line)?;
                self.add(Node { line, ..node }, 0);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, content: impl FnOnce(Vec<Node>) -> Result<YamlValue, Error>) -> Result<(), Error> {
        let Some(Collection { line, anchor, children }) = self.open.pop() else { return Ok(()) };
        let weight = NODE_WEIGHT + children.iter().map(|child| child.weight).sum::<usize>();
        let height = 1 + children.iter().map(|child| child.height).max().unwrap_or(0);
        self.add(Node { line, content: content(children)?.into(), weight, height }, anchor);
        Ok(())
    }

    /// The parser numbers anchors from 1.
    fn add(&mut self, node: Node, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if node.is_null() => {}
            None => self.finished = Some(node),
        }
    }

    fn check_depth(&self, added: usize, line: usize) -> Result<(), Error> {
        if self.open.len() + added > DEPTH_LIMIT {
            return Err(Error::at(line, format!("nested deeper than the limit of {DEPTH_LIMIT} levels")));
        }
        Ok(())
    }
}

/// Finds what came along from a web page or a chat. The parser stumbles there, or at the next entry.
fn pasted_mistake(text: &str, error_line: usize) -> Option<(usize, String)> {
    let lines = (1..=error_line).zip(text.lines().map(str::trim_ascii_start));
    let entries = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let suspects = entries.fold([None, None], |[_, last], entry| [last, Some(entry)]);
    suspects.into_iter().flatten().find_map(|(number, line)| {
        let cause = match line {
            _ if line.starts_with("```") => "remove the Markdown fence",
            _ if line.starts_with("//") || line.starts_with("/*") => "a comment starts with #",
            _ if line.starts_with('\u{a0}') || line.contains(":\u{a0}") || line.starts_with("-\u{a0}") => {
                "replace the no-break space (U+00A0) by a plain one"
            }
            _ => return None,
        };
        Some((number, cause.into()))
    })
}

fn style_of(style: ScalarStyle, tag: Option<&Tag>) -> Style {
    match tag {
        None if style == ScalarStyle::Plain => Style::Plain,
        Some(tag) if matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")) => Style::Plain,
        Some(tag) if tag.suffix() == "binary" => Style::Base64,
        _ => Style::Text,
    }
}

/// Pairs keys with values. A map's own keys win over merged ones, and an earlier merge over a later.
fn entries(children: &[Node], last_key_wins: bool) -> Result<Vec<Pair>, Error> {
    let mut entries: Vec<Pair> = Vec::new();
    let mut seen = HashSet::new();
    let mut merged = Vec::new();
    for [key, value] in children.as_chunks().0 {
        let YamlValue::Scalar(name, style) = &*key.content else {
            return Err(Error::at(key.line, "a key must be text; a value that starts with { or [ needs quotes"));
        };
        if name == "<<" && *style == Style::Plain {
            match &*value.content {
                YamlValue::List(maps) => merged.extend(maps),
                _ => merged.push(value),
            }
        } else if seen.insert(name) || last_key_wins {
            entries.push(Pair { key: name.clone(), line: key.line, value: value.clone() });
        } else {
            let first = entries.iter().find(|entry| entry.key == *name).map_or(key.line, |entry| entry.line);
            let message = format!("the key is given twice, first on line {first}");
            return Err(Error { key: name.clone(), ..Error::at(key.line, message) });
        }
    }
    for map in merged {
        let YamlValue::Map(inherited) = &*map.content else {
            return Err(Error::at(map.line, "the merge key << takes a map or a list of maps"));
        };
        entries.extend(inherited.iter().filter(|entry| seen.insert(&entry.key)).cloned());
    }
    Ok(entries)
}
