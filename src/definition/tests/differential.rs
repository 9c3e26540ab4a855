//! Runs seeded, well-typed expressions through this evaluator and the `cel` crate's, and compares.
//!
//! The grammar leaves out what differs on purpose: arithmetic on an int and a double, the order of a
//! map's keys, and the text of a double.

use cel::{Context, Env, extensions};
use rand::{Rng, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use super::expr::{Allowance, Expression, Meter, Scope, Val};
use super::*;

const CASES: u64 = 1200;

/// For each type: its letter, its leaves, and its forms. `#I` in a form stands for an expression of type `I`.
#[rustfmt::skip]
const GRAMMAR: [(char, &[&str], &[&str]); 8] = [
    ('I', &["0", "1", "2", "3", "-1", "7", "9223372036854775807", "(-9223372036854775807 - 1)", "v.n", "v.absent"], &[
        "#I + #I", "#I - #I", "#I * #I", "#I / #I", "#I % #I", "-#I", "#B ? #I : #I", "size(#L)", "#S.size()", "size(#M)",
        "#L[#I]", "#M[#S]", "#M.a", "int(#U)", "int(#D)", "int(string(#I))", "#O.orValue(#I)", "#O.value()",
    ]),
    ('U', &["0u", "1u", "5u", "18446744073709551615u"], &["#U + #U", "#U - #U", "#U * #U", "#U / #U", "#U % #U", "uint(#I)"]),
    ('D', &["0.0", "0.5", "-2.25", "3.0", "1e300", "v.f"], &["#D + #D", "#D - #D", "#D * #D", "#D / #D", "-#D", "double(#I)"]),
    ('S', &["''", "'a'", "'b'", "'a,b'", "' Ab '", "'é🦀'", "v.s"], &[
        "#S + #S", "string(#I)", "string(#U)", "#B ? #S : #S", "#S.lowerAscii()", "#S.upperAscii()", "#S.trim()",
        "#S.charAt(#I)", "#S.substring(#I)", "#S.substring(#I, #I)", "#S.replace(#S, #S)", "#S.split(#S).join('|')",
        "#S.reverse()", "string(bytes(#S))",
    ]),
    ('B', &["true", "false", "has(v.n)", "has(v.absent)"], &[
        "#B && #B", "#B || #B", "!#B", "#B == #B", "#I < #I", "#I >= #I", "#I == #I", "#U <= #U", "#D > #D", "#D != #D",
        "#I < #U", "#S < #S", "#S == #S", "#L == #L", "#M == #M", "#I in #L", "#S in #M", "#S.contains(#S)",
        "#S.startsWith(#S)", "#S.endsWith(#S)", "#S.matches('^[a-z]+$')", "#S.indexOf(#S) == #I", "#L.all(x, 6 / x > #I)",
        "#L.exists(x, 6 / x == #I)", "#L.exists_one(x, x > #I)", "#M.exists(k, k == #S)", "#O.hasValue()",
    ]),
    ('L', &["[]", "[0]", "[1, 1, 2]", "v.list"], &[
        "[#I, #I]", "#L + #L", "#L.map(x, x * #I)", "#L.map(x, x > #I, -x)", "#L.filter(x, x != #I)", "#L.sort()",
        "#L.sortBy(x, -x)", "#L.distinct()", "#L.reverse()", "#L.slice(#I, #I)", "[#L, #L].flatten()", "[?#O, #I]",
    ]),
    ('M', &["{}", "{'a': 1}", "v.map"], &["{'a': #I, 'b': #I}", "{#S: #I}", "{?'a': #O}", "#B ? #M : #M"]),
    ('O', &["optional.none()", "v.?n", "v.?absent"], &["optional.of(#I)", "#M[?#S]", "#M.?a", "#L[?#I]", "#O.or(#O)", "#O.optMap(x, x + #I)"]),
];

fn generate(kind: char, depth: u32, rng: &mut SmallRng) -> String {
    let (_, leaves, forms) = GRAMMAR.iter().find(|(letter, ..)| *letter == kind).unwrap();
    if depth == 0 {
        return format!("({})", leaves.choose(rng).unwrap());
    }
    let mut parts = forms.choose(rng).unwrap().split('#');
    let mut text = format!("({}", parts.next().unwrap());
    for part in parts {
        text += &generate(part.chars().next().unwrap(), rng.random_range(0..depth), rng);
        text += &part[1..];
    }
    text + ")"
}

fn convert(value: &Val) -> cel::Value {
    match value {
        Val::Bool(flag) => (*flag).into(),
        Val::Int(whole) => (*whole).into(),
        Val::UInt(whole) => (*whole).into(),
        Val::Double(number) => (*number).into(),
        Val::Text(text) => text.to_string().into(),
        Val::List(list) => list.content.iter().map(convert).collect::<Vec<_>>().into(),
        Val::Map(map) => {
            let entries = map.content.iter().map(|(key, value)| (key.to_val().to_text().unwrap(), convert(value)));
            entries.collect::<std::collections::HashMap<_, _>>().into()
        }
        other => panic!("the grammar gives no {}", other.type_name()),
    }
}

/// The crate's `==` takes 1 for 1.0 and for 1u, and never NaN for NaN.
fn same(ours: &cel::Value, theirs: &cel::Value) -> bool {
    match ours {
        cel::Value::Map(_) => ours == theirs,
        _ => format!("{ours:?}") == format!("{theirs:?}"),
    }
}

fn compare() {
    let mut env = Env::stdlib();
    env.add_extension(extensions::strings).unwrap();
    env.add_extension(extensions::lists).unwrap();
    let env = Arc::new(env);
    let data =
        Val::from_json(&json!({"n": 3, "f": 1.5, "s": "héllo", "list": [3, 0, 2], "map": {"b": 2, "a": 1}})).unwrap();
    let mut context = Context::with_env(env.clone());
    context.add_variable_from_value("v", convert(&data));

    let (mut values, mut errors, mut differences) = (0, 0, Vec::new());
    for seed in 0..CASES {
        let mut rng = SmallRng::seed_from_u64(seed);
        let kind = *['I', 'I', 'U', 'D', 'S', 'S', 'B', 'B', 'B', 'L', 'L', 'M'].choose(&mut rng).unwrap();
        let code = generate(kind, 3, &mut rng);
        let expression = Expression::compile(&code, "f", Scope::of(&["v"]), &mut Allowance::default()).unwrap();
        let ours = expression.evaluate(&[("v", data.clone())].into(), &mut Meter::default());
        match (ours.map(|value| convert(&value)), env.compile(&code).unwrap().execute(&context)) {
            (Ok(ours), Ok(theirs)) if same(&ours, &theirs) => values += 1,
            (Err(_), Err(_)) => errors += 1,
            // The crate refuses to order NaN. Here that comparison is false, as in IEEE 754.
            (Ok(_), Err(cel::ExecutionError::NoSuchOverload(call))) if call.argument_types() == ["double"; 2] => {}
            (ours, theirs) => differences.push(format!("seed {seed}: {code} gives {ours:?}, not {theirs:?}")),
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(values > CASES / 2 && errors > CASES / 20, "{values} values and {errors} errors");
}

#[test]
fn the_evaluator_agrees_with_the_cel_crates() {
    // The crate's parser needs more stack than a test's thread has.
    std::thread::Builder::new().stack_size(64 << 20).spawn(compare).unwrap().join().unwrap();
}
