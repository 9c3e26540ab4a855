//! Finds which files each file takes names from. It reads tokens, which is enough for code without macros that import.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

/// By file.
pub type Graph = BTreeMap<String, BTreeSet<String>>;
type Path<'a> = Vec<&'a str>;

#[derive(Default)]
struct Module<'a> {
    file: &'a str,
    children: Vec<&'a str>,
    defined: BTreeSet<&'a str>,
    /// By the name that it gives; `*` for a glob.
    imports: Vec<(&'a str, Path<'a>)>,
    /// The paths in its code and in its imports, but for those that it only exports again.
    used: Vec<Path<'a>>,
}

/// By their path from the crate's root.
struct Modules<'a>(BTreeMap<Path<'a>, Module<'a>>);

enum Found<'a> {
    Module(Path<'a>),
    DefinedIn(&'a str),
}

/// `files` are each a path from `src`, and its text.
pub fn graph(files: &[(String, String)]) -> Graph {
    let literals =
        r####"r###"(?s:.*?)"###|r##"(?s:.*?)"##|r#"(?s:.*?)"#|r"[^"]*"|"(?s:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)'"####;
    let token = Regex::new(&format!(r"//.*|{literals}|[0-9A-Za-z_]+|::|\.\.|[!-~]")).unwrap();
    let (mut modules, mut pending) = (Modules(BTreeMap::new()), vec![Path::new()]);
    while let Some(path) = pending.pop() {
        let stem = if path.is_empty() { "lib".into() } else { path.join("/") };
        let is_it = |(file, _): &&(String, String)| *file == format!("{stem}.rs") || *file == format!("{stem}/mod.rs");
        let (file, text) = files.iter().find(is_it).unwrap_or_else(|| panic!("no file for {stem}"));
        let tokens = token.find_iter(text).map(|token| token.as_str()).filter(|token| !token.starts_with("//"));
        let module = Module::read(file, &tokens.collect::<Vec<_>>());
        pending.extend(module.children.iter().map(|child| [&path[..], &[child]].concat()));
        modules.0.insert(path, module);
    }
    let imported = |(path, module): (&Path<'_>, &Module<'_>)| {
        let found = module.used.iter().filter_map(|used| match modules.resolve(path, used, 0)? {
            Found::DefinedIn(file) if file != module.file => Some(file.to_owned()),
            _ => None,
        });
        (module.file.to_owned(), found.collect())
    };
    modules.0.iter().map(imported).collect()
}

impl<'a> Module<'a> {
    fn read(file: &'a str, mut tokens: &[&'a str]) -> Self {
        let (mut module, mut depth, mut is_public, mut previous) = (Self { file, ..Self::default() }, 0, false, "");
        while let Some(&first) = tokens.first() {
            let mut length = 1;
            match tokens {
                ["#", "[", "cfg", "(", "test", ")", "]", ..] => length = item_length(tokens),
                ["mod", name, ";", ..] => {
                    module.children.push(name);
                    length = 3;
                }
                ["use", next, ..] if *next != "<" => {
                    length = tokens.iter().position(|token| *token == ";").unwrap();
                    let imports = use_tree(&tokens[1..length]);
                    let taken = imports.iter().filter(|_| !is_public).map(|(_, path)| path.clone());
                    module.used.extend(taken);
                    module.imports.extend(imports);
                }
                ["fn" | "struct" | "enum" | "trait" | "type" | "const" | "static", name, ..] if *name != "fn" => {
                    module.defined.extend((depth == 0).then_some(name));
                    length = 2;
                }
                ["{", ..] => depth += 1,
                ["}", ..] => depth -= 1,
                _ if !matches!(previous, "." | "::") && first.starts_with(|c: char| c.is_alphabetic()) => {
                    let further = tokens[1..].chunks_exact(2).take_while(|pair| pair[0] == "::").map(|pair| pair[1]);
                    let path: Path = std::iter::once(first).chain(further).collect();
                    // A lower-case word on its own is a variable, unless it is called.
                    if path.len() > 1 || first.starts_with(char::is_uppercase) || tokens.get(1) == Some(&"(") {
                        module.used.push(path);
                    }
                }
                _ => {}
            }
            is_public = first == "pub" || (is_public && matches!(first, "(" | ")" | "super" | "crate"));
            (previous, tokens) = (first, &tokens[length..]);
        }
        module
    }
}

/// How many tokens the item, field or statement at the start has.
fn item_length(tokens: &[&str]) -> usize {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate() {
        match *token {
            "{" | "(" | "[" => depth += 1,
            "}" | ")" | "]" if depth == 0 => return index,
            "}" if depth == 1 => return index + 1,
            "}" | ")" | "]" => depth -= 1,
            ";" if depth == 0 => return index + 1,
            _ => {}
        }
    }
    tokens.len()
}

/// `a::{self, b as c}` gives `a` for `a`, and `a::b` for `c`.
fn use_tree<'a>(tokens: &[&'a str]) -> Vec<(&'a str, Path<'a>)> {
    let (mut imports, mut path, mut prefixes, mut name) = (Vec::new(), Path::new(), vec![0], None);
    for (index, &token) in tokens.iter().chain(&[","]).enumerate() {
        match token {
            "::" | "as" => {}
            "{" => (name, _) = (None, prefixes.push(path.len())),
            "," | "}" => {
                imports.extend(name.take().map(|name| (name, path.clone())));
                if token == "}" {
                    prefixes.pop();
                }
                path.truncate(*prefixes.last().unwrap());
            }
            "*" => name = Some(token),
            _ if index > 0 && tokens[index - 1] == "as" => name = Some(token),
            "self" if !path.is_empty() => name = path.last().copied(),
            _ => {
                path.push(token);
                name = Some(token);
            }
        }
    }
    imports
}

impl<'a> Modules<'a> {
    /// What `path` names inside the module `from`. `None` for what another crate defines.
    fn resolve(&self, from: &[&'a str], path: &[&'a str], hops: usize) -> Option<Found<'a>> {
        // Globs may lead round and round.
        let module = self.0.get(from).filter(|_| hops < 10)?;
        let Some((&name, rest)) = path.split_first() else { return Some(Found::Module(from.to_vec())) };
        let through = |imported: &Path<'a>, rest| self.resolve(from, &[&imported[..], rest].concat(), hops + 1);
        let is_child = module.children.contains(&name);
        match name {
            "crate" => self.resolve(&[], rest, hops),
            "self" => self.resolve(from, rest, hops),
            "super" => self.resolve(from.split_last()?.1, rest, hops),
            // A function may share its name with a module.
            _ if is_child && !rest.is_empty() => self.resolve(&[from, &[name]].concat(), rest, hops),
            _ if module.defined.contains(name) => Some(Found::DefinedIn(module.file)),
            _ => match module.imports.iter().find(|(given, _)| *given == name) {
                Some((_, imported)) => through(imported, rest),
                None if is_child => Some(Found::Module([from, &[name]].concat())),
                None => module.imports.iter().filter(|(given, _)| *given == "*").find_map(|(_, glob)| {
                    let Found::Module(inside) = self.resolve(from, glob, hops + 4)? else { return None };
                    self.resolve(&inside, path, hops + 1)
                }),
            },
        }
    }
}
