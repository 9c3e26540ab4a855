//! Reads manifests and kubeconfigs. Since they hold secrets, no error quotes a value.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    Error, scalar,
    yaml::{self, Node, Reading, Style, YamlValue},
};

/// The largest manifest file, in bytes.
pub const FILE_LIMIT: usize = 64 << 20;

/// One object of a file.
#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    /// Where it starts, from 1.
    pub line: usize,
    pub value: Value,
    /// The lines of label values that are read as text here, but that kubectl would send as numbers or booleans.
    pub unquoted: Vec<usize>,
}

/// The objects of a YAML or JSON file, with each `kind: List` replaced by its items.
///
/// Scalars read as kubectl reads them, except that the values of labels, annotations and
/// selectors are strings, as typed.
pub fn documents(bytes: &[u8], file: &str) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    yaml::read(bytes, FILE_LIMIT)
        .and_then(|nodes| nodes.iter().try_for_each(|node| collect(node, Place::Manifest, &mut documents)))
        .map_err(|error| error.in_file(file))?;
    Ok(documents)
}

/// Who wrote a file of a source's content.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Person,
    Helm,
}

/// Gives each object of a file to `take`, with its line. All scalars read as kubectl and helm read them.
/// `tree` is the most memory that one document may take.
pub fn each_object<E>(
    bytes: &[u8],
    file: &str,
    (author, tree): (Author, usize),
    mut take: impl FnMut(usize, Value) -> Result<(), E>,
) -> Result<Result<(), E>, Error> {
    let (reading, mut taken) = (Reading { limit: FILE_LIMIT, tree, last_key_wins: author == Author::Helm }, Ok(()));
    let read = yaml::read_each(bytes, reading, &mut |node| {
        let mut documents = Vec::new();
        collect(&node, Place::Exact, &mut documents)?;
        drop(node);
        taken = documents.into_iter().try_for_each(|document| take(document.line, document.value));
        if taken.is_ok() { Ok(()) } else { Err(Error::whole("")) }
    });
    if taken.is_ok() { read.map(Ok).map_err(|error| error.in_file(file)) } else { Ok(taken) }
}

/// A file of values for a chart: a map for each document.
pub fn values(bytes: &[u8], file: &str, tree: usize) -> Result<Vec<Value>, Error> {
    let (reading, mut maps) = (Reading { limit: FILE_LIMIT, tree, last_key_wins: true }, Vec::new());
    let read = yaml::read_each(bytes, reading, &mut |node| {
        if !matches!(*node.content, YamlValue::Map(_)) {
            return Err(Error::at(node.line, "expected a map of values"));
        }
        maps.push(value(&node, Place::Exact, &mut Vec::new())?);
        Ok(())
    });
    read.map(|()| maps).map_err(|error| error.in_file(file))
}

/// A kubeconfig. Only its few boolean fields and its extensions are typed, so a context may be named `1` or `no`.
pub fn kubeconfig(bytes: &[u8], file: &str) -> Result<Value, Error> {
    yaml::read(bytes, super::FILE_LIMIT)
        .and_then(|nodes| match &nodes[..] {
            [] => Err(Error::whole(EMPTY_KUBECONFIG)),
            [node] if matches!(*node.content, YamlValue::Map(_)) => value(node, Place::Kubeconfig, &mut Vec::new()),
            [node] => Err(Error::at(node.line, "not a kubeconfig: expected keys such as clusters and users")),
            [_, second, ..] => Err(Error::at(second.line, "a kubeconfig holds only one document")),
        })
        .map_err(|error| error.in_file(file))
}

pub const EMPTY_KUBECONFIG: &str = "the kubeconfig is empty";

/// A text file that a kubeconfig names, such as a token or a certificate.
pub fn text(bytes: &[u8], file: &str) -> Result<String, Error> {
    super::text::decode(bytes, super::FILE_LIMIT).map(|text| text.content).map_err(|error| error.in_file(file))
}

fn collect(node: &Node, place: Place, documents: &mut Vec<Document>) -> Result<(), Error> {
    if !matches!(*node.content, YamlValue::Map(_)) {
        return Err(Error::at(node.line, "expected an object, with keys such as apiVersion and kind"));
    }
    let kind = node.get("kind").and_then(Node::text).unwrap_or_default();
    match node.get("items").filter(|items| !items.is_null()).map(|items| (items.line, &*items.content)) {
        Some((_, YamlValue::List(items))) if kind.ends_with("List") => {
            items.iter().filter(|item| !item.is_null()).try_for_each(|item| collect(item, place, documents))
        }
        Some((line, _)) if kind == "List" => Err(Error { key: "items".into(), ..Error::at(line, "expected a list") }),
        None if kind == "List" => Ok(()),
        _ => {
            let mut unquoted = Vec::new();
            let value = value(node, place, &mut unquoted)?;
            documents.push(Document { line: node.line, value, unquoted });
            Ok(())
        }
    }
}

/// Where a node stands, as far as that decides the type of a scalar.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Manifest,
    Labels,
    MatchExpressions,
    LabelValue,
    /// In a CRD, `selector` is the name of a field, and what it holds is a schema.
    Schema,
    Kubeconfig,
    /// Nothing is read as typed, since nobody would see a warning.
    Exact,
}

impl Place {
    fn under(self, key: &str) -> Self {
        match (self, key) {
            (
                Self::Kubeconfig,
                "insecure-skip-tls-verify" | "disable-compression" | "provideClusterInfo" | "colors" | "extension",
            ) => Self::Manifest,
            (Self::Kubeconfig | Self::Exact, _) => self,
            (Self::Schema, _) | (_, "openAPIV3Schema") => Self::Schema,
            (_, "matchExpressions") => Self::MatchExpressions,
            (_, "labels" | "annotations" | "matchLabels" | "selector" | "nodeSelector") => Self::Labels,
            (Self::Labels, _) | (Self::MatchExpressions, "key" | "values") => Self::LabelValue,
            _ => Self::Manifest,
        }
    }
}

fn value(node: &Node, place: Place, unquoted: &mut Vec<usize>) -> Result<Value, Error> {
    let as_typed = matches!(place, Place::LabelValue | Place::Kubeconfig) && !node.is_null();
    match &*node.content {
        YamlValue::Scalar(text, Style::Plain) if !as_typed => scalar::resolve(text)
            .ok_or_else(|| Error::at(node.line, "Kubernetes has no infinity or NaN: put the value in quotes")),
        YamlValue::Scalar(text, Style::Base64) => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            let bytes = bytes.map_err(|_| Error::at(node.line, "the !!binary value is not base64"))?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        YamlValue::Scalar(text, style) => {
            if matches!(style, Style::Plain) && !scalar::resolve(text).is_some_and(|value| value.is_string()) {
                unquoted.push(node.line);
            }
            Ok(text.as_str().into())
        }
        YamlValue::List(items) => items.iter().map(|item| value(item, place, unquoted)).collect(),
        YamlValue::Map(entries) => entries
            .iter()
            .map(|entry| Ok((&entry.key, value(&entry.value, place.under(&entry.key), unquoted)?)))
            .collect(),
    }
}
