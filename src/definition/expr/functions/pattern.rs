//! Regular expressions, priced by their compiled size.

use regex::{Regex, RegexBuilder, bytes};

use super::{Args, Evaluated, Fault, Function, Meter, Val, function, method};
use crate::definition::limits::PATTERN_BYTES;

/// The compiled sizes that are tried in turn, each with the steps that a byte of text then costs.
/// At worst a search takes time in proportion to both.
const SIZES: [(usize, usize); 3] = [(4 << 10, 1), (32 << 10, 8), (256 << 10, 64)];

/// What it costs to compile a pattern that is not a literal, for each step of a byte.
const COMPILE_STEPS: usize = 2000;
const MOST_COMPILE_STEPS: usize = 64 * COMPILE_STEPS;
/// The most that a pattern may take whose ASCII form is within [`SIZES`].
const UNICODE_SIZE: usize = 2 << 20;

pub const FUNCTIONS: &[Function] = &[
    function("matches", (2, 2), |args, meter| computed(Search::Matches, args, meter)),
    method("matches", (1, 1), |args, meter| computed(Search::Matches, args, meter)),
    method("find", (1, 1), |args, meter| computed(Search::Find, args, meter)),
    method("findAll", (1, 2), |args, meter| computed(Search::FindAll, args, meter)),
];

#[derive(Clone, Copy, Debug)]
pub enum Search {
    Matches,
    Find,
    FindAll,
}

impl Search {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "matches" => Some(Self::Matches),
            "find" => Some(Self::Find),
            "findAll" => Some(Self::FindAll),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    steps_per_byte: usize,
    steps_to_compile: usize,
}

impl Pattern {
    /// The error does not quote `source`, which may be data.
    pub fn new(source: &str) -> Result<Self, &'static str> {
        const TOO_LARGE: &str = "the regular expression is too large";
        if source.len() > PATTERN_BYTES {
            return Err(TOO_LARGE);
        }
        let source = from_re2(source);
        for (size, steps_per_byte) in SIZES {
            if let Some(regex) = build(&source, size)? {
                return Ok(Self { regex, steps_per_byte, steps_to_compile: COMPILE_STEPS * steps_per_byte });
            }
        }
        // Over all of Unicode, `.` and `[^a]` compile ten times as large, but cost no more to search.
        let fits_in_ascii = |(size, _): &(usize, usize)| {
            bytes::RegexBuilder::new(&source).unicode(false).size_limit(*size).nest_limit(32).build().is_ok()
        };
        let (_, steps_per_byte) = SIZES.into_iter().find(fits_in_ascii).ok_or(TOO_LARGE)?;
        let regex = build(&source, UNICODE_SIZE)?.ok_or(TOO_LARGE)?;
        Ok(Self { regex, steps_per_byte, steps_to_compile: MOST_COMPILE_STEPS })
    }

    pub fn is_match(&self, text: &str, meter: &mut Meter) -> Result<bool, Fault> {
        meter.pay(self.price(text.len()))?;
        Ok(self.regex.is_match(text))
    }

    /// For a command that works on its user's own files.
    pub fn is_match_unmetered(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    fn price(&self, bytes: usize) -> usize {
        bytes.saturating_mul(self.steps_per_byte)
    }

    /// `args` are the text, the pattern, and for `findAll` a bound.
    pub fn search(&self, search: Search, args: &[Val], meter: &mut Meter) -> Evaluated {
        let text = Args(args).text(0)?;
        let most = match search {
            Search::Matches => return self.is_match(text, meter).map(Val::Bool),
            Search::Find => 1,
            Search::FindAll => Args(args).bound(2)?,
        };
        meter.pay(self.price(text.len()))?;
        let mut all = Vec::new();
        for found in self.regex.find_iter(text).take(most) {
            // Each search may have read to the end of the text before it settled on its match.
            meter.pay(1 + self.price(text.len() - found.end()) / 8)?;
            all.push(Val::text(found.as_str()));
        }
        Ok(match search {
            Search::FindAll => Val::list(all),
            _ => all.pop().unwrap_or_else(|| Val::text("")),
        })
    }
}

/// `None` if it takes more than `size`.
fn build(source: &str, size: usize) -> Result<Option<Regex>, &'static str> {
    match RegexBuilder::new(source).size_limit(size).dfa_size_limit(64 << 10).nest_limit(32).build() {
        Ok(regex) => Ok(Some(regex)),
        Err(regex::Error::CompiledTooBig(_)) => Ok(None),
        Err(_) => Err("the regular expression is not valid"),
    }
}

fn computed(search: Search, args: Args<'_>, meter: &mut Meter) -> Evaluated {
    let source = args.text(1)?;
    meter.pay(COMPILE_STEPS + source.len().saturating_mul(100))?;
    // A refused pattern may have been tried at every size, and a loop could absorb the fault.
    let pattern = Pattern::new(source);
    meter.pay(pattern.as_ref().map_or(MOST_COMPILE_STEPS, |pattern| pattern.steps_to_compile))?;
    pattern.map_err(Fault::invalid)?.search(search, args.0, meter)
}

/// In CEL, `\d`, `\w`, `\s` and `\b` mean ASCII. The `regex` crate means all of Unicode by them, and
/// takes `[`, `&&`, `~~` and `--` in a class for operators.
fn from_re2(source: &str) -> String {
    let mut output = String::with_capacity(source.len());
    let mut chars = source.chars();
    // Where the members of the open class start in `output`.
    let mut class = None;
    while let Some(c) = chars.next() {
        let named = chars.as_str().strip_prefix(':').and_then(|rest| rest.split_once(":]")).filter(|_| c == '[');
        if let (Some(_), Some((name, rest))) = (class, named) {
            output.extend(["[:", name, ":]"]);
            chars = rest.chars();
            continue;
        }
        match (c, class) {
            ('[', None) => class = Some(output.len() + 1 + usize::from(chars.as_str().starts_with('^'))),
            (']', Some(start)) if output.len() > start => class = None,
            ('[' | '&' | '~', Some(_)) => output.push('\\'),
            ('-', Some(_)) if output.ends_with('-') => output.push('\\'),
            _ => {}
        }
        if c != '\\' {
            output.push(c);
            continue;
        }
        match chars.next() {
            Some('d') => output.push_str("[[:digit:]]"),
            Some('D') => output.push_str("[[:^digit:]]"),
            Some('w') => output.push_str("[[:word:]]"),
            Some('W') => output.push_str("[[:^word:]]"),
            Some('s') => output.push_str(r"[\t\n\f\r ]"),
            Some('S') => output.push_str(r"[^\t\n\f\r ]"),
            Some('b') => output.push_str(r"(?-u:\b)"),
            other => output.extend([c].into_iter().chain(other)),
        }
    }
    output
}
