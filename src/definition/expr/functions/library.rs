//! Finds a function by the way in which it is called.

use super::{Function, collections, convert, encoding, format, math, network, ordered, pattern, strings, time};

fn all() -> impl Iterator<Item = &'static Function> {
    let libraries = [
        convert::FUNCTIONS,
        strings::FUNCTIONS,
        format::FUNCTIONS,
        pattern::FUNCTIONS,
        collections::FUNCTIONS,
        encoding::FUNCTIONS,
        math::FUNCTIONS,
        time::FUNCTIONS,
        ordered::FUNCTIONS,
        network::FUNCTIONS,
    ];
    libraries.into_iter().flatten()
}

pub fn find(name: &str, method: bool, args: usize) -> Option<&'static Function> {
    all().find(|f| f.name == name && f.method == method && (f.args.0..=f.args.1).contains(&args))
}

pub fn exists(name: &str) -> bool {
    all().any(|function| function.name == name)
}

#[cfg(test)]
pub fn function_names() -> impl Iterator<Item = &'static str> {
    all().map(|function| function.name)
}

/// Each way to call `name`, with the variables `a` and `b` as arguments.
#[cfg(test)]
pub fn function_calls(name: &str) -> Vec<String> {
    let call = |function: &Function, count: usize| match function.method {
        true => format!("a.{name}({})", vec!["b"; count].join(", ")),
        false => format!("{name}({})", ["a", "b", "a"][..count].join(", ")),
    };
    let named = all().filter(|function| function.name == name);
    named
        .flat_map(|function| (function.args.0..=function.args.1.min(3)).map(move |count| call(function, count)))
        .collect()
}
