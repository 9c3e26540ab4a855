//! No input can stall a worker, fill its memory or overflow its stack.

use super::*;

/// `seed`, with `step` applied to `x` this many times.
fn repeated(seed: &str, step: &str, times: usize, body: &str) -> String {
    format!("cel.bind(x, {seed}, {}{body}{})", format!("cel.bind(x, {step}, ").repeat(times), ")".repeat(times))
}

#[test]
fn greedy_expressions_stop_at_a_limit() {
    let long = repeated("'aaaaaaaaaaaaaaaa'", "x + x", 13, "x");
    for code in [
        "cel.bind(r, lists.range(1000), r.map(a, r.map(b, r.map(c, 1))))".to_owned(),
        "cel.bind(r, lists.range(1000), r.exists(a, r.exists(b, r.exists(c, v.absent)))) || true".into(),
        "lists.range(9223372036854775807)".into(),
        "random.seededString(9223372036854775807, 'a')".into(),
        "lists.range(20000).distinct()".into(),
        "lists.range(100).all(i, !'a'.matches('(\\\\pL{100}){100}' + ''))".into(),
        repeated("'ab'", "x + x", 50, "x"),
        repeated("[1]", "x + x", 50, "x"),
        repeated("[1]", "[x, x]", 50, "x == x"),
        repeated("{'a': 1}", "{'a': x, 'b': x}", 50, "json.marshal(x)"),
        repeated("'a'", "strings.quote(x)", 50, "x"),
        repeated("[1]", "[[[[[[[[x]]]]]]]]", 20, "x"),
        format!("cel.bind(s, {long}, s.replace('a', s))"),
        format!("cel.bind(s, {long}, lists.range(9000).map(i, '').join(s))"),
        format!("cel.bind(s, {long}, lists.range(9000).map(i, s))"),
        format!("cel.bind(s, {long}, (s + s + s).split(''))"),
        format!("cel.bind(s, {long}, s.matches('(a|aa){{200}}b'))"),
        format!("cel.bind(s, {long}, s.findAll('.*[^a]|a'))"),
        format!("cel.bind(s, {long}, lists.range(9000).all(i, hash.sha256(s) != b''))"),
    ] {
        let message = evaluate(&format!("${{{code}}}")).unwrap_err().message;
        assert!(message.ends_with(" steps") || message.ends_with("levels deep"), "{message}");
    }
}

#[test]
fn deep_and_long_expressions_are_refused() {
    let around = |open: &str, close: &str| format!("{}1{}", open.repeat(400), close.repeat(400));
    for code in [
        around("(", ")"),
        around("[", "]"),
        around("{1:", "}"),
        around("-(", ")"),
        around("size(", ")"),
        around("1+", ""),
        around("true?1:", ""),
        around("v.list.map(x,", ")"),
        format!("v{}", ".a".repeat(2000)),
        format!("v{}", "[0]".repeat(2000)),
    ] {
        assert_has(&evaluate(&format!("${{{code}}}")).unwrap_err().message, "more than 64 levels deep");
    }
    for code in [around("(", ""), around("[", ")"), around("?", "."), "!".repeat(8000)] {
        assert!(evaluate(&format!("${{{code}}}")).unwrap_err().message.len() < 600);
    }
    assert_has(&evaluate(&format!("${{'{}'}}", "a".repeat(9000))).unwrap_err().message, "longer than 8192 bytes");
    assert_has(&evaluate(&"${v.s}".repeat(50_000)).unwrap_err().message, "all expressions together");
}

fn nest(levels: usize, leaf: Value) -> Value {
    (0..levels).fold(leaf, |inner, _| Value::Object([("a".to_owned(), inner)].into_iter().collect()))
}

#[test]
fn the_deepest_that_is_allowed_fits_half_a_thread_stack() {
    let deepest = || {
        let data = nest(limits::VALUE_DEPTH - 1, json!(1));
        let core = "json.marshal(v.deepMerge(v)) + '%s'.format([v]) + string(v == json.unmarshal(json.marshal(v)))";
        let code = format!("${{{}{core}{}}}", "[1].map(x, ".repeat(56), ")".repeat(56));
        let tree = nest(limits::VALUE_DEPTH - 10, json!(code));
        let mut specs = vec![spec_of("K0", json!({"spec": {"v": "object"}}), json!([config_map("leaf", tree)]))];
        specs[0] =
            serde_json::from_str(&specs[0].to_string().replace("[1].map(x, json", "cel.bind(v, schema.spec.v, json"))
                .unwrap();
        for level in 1..limits::NESTING {
            let inner = instance_of(&format!("K{}", level - 1), "inner", json!({"v": "${schema.spec.v}"}));
            specs.insert(0, spec_of(&format!("K{level}"), json!({"spec": {"v": "object"}}), json!([inner])));
        }
        let mut member = Member::default();
        let evaluation =
            member.walk(&compile(&specs.iter().collect::<Vec<_>>()).unwrap(), json!({"v": data["a"]["a"]}));
        assert_eq!((evaluation, member.names()), (Evaluation::default(), vec!["leaf"]));
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(deepest).unwrap().join().unwrap();
}

#[test]
fn deep_templates_and_data_are_refused() {
    let deep = nest(limits::VALUE_DEPTH + 1, json!("${v}"));
    assert_has(&Template::compile(&deep, &["v"], "f").unwrap_err().message, "more than 100 levels");
    let template = Template::compile(&json!("${v}"), &["v"], "f").unwrap();
    assert_has(
        &template.evaluate(&[("v", &deep)], &mut Budget::default()).unwrap_err().message,
        "more than 100 levels",
    );
}

fn collection(id: &str, count: usize, data: Value) -> Value {
    let name = format!("{id}-${{string(i)}}");
    with(
        config_map(id, data),
        json!({"forEach": [{"i": format!("${{lists.range({count})}}")}], "template": {"metadata": {"name": name}}}),
    )
}

fn first_error(resources: Value) -> (String, Member) {
    let mut member = Member::default();
    let mut evaluation = member.walk(&compile(&[&app(json!({}), resources)]).unwrap(), json!({}));
    (evaluation.errors.remove(0).message, member)
}

#[test]
fn collections_are_bounded() {
    let (error, member) = first_error(json!([collection("a", 1001, json!({})), collection("b", 1000, json!({}))]));
    assert_eq!(error, "resource a: forEach: makes more than 1000 objects");
    assert_eq!(member.emitted.len(), 1000);

    let (error, member) = first_error(["a", "b", "c", "d", "e", "f"].map(|id| collection(id, 1000, json!({}))).into());
    assert_has(&error, "more than 5000 objects");
    assert_eq!(member.emitted.len(), limits::OBJECTS);
}

#[test]
fn a_whole_render_is_bounded_in_work_and_output() {
    for data in [json!({"k": "${string(lists.range(20000).sum())}"}), json!({"k": "x".repeat(500_000)})] {
        let (error, member) = first_error(json!([collection("a", 1000, data)]));
        assert_has(&error, "the whole render takes more than 1000000 steps");
        assert!(member.emitted.len() < 200);
    }
    let part = "${lists.range(60000)}";
    assert_has(&first_error(json!([config_map("a", json!({"x": part, "y": part}))])).0, "larger than 100000 steps");
}

#[test]
fn one_greedy_expression_leaves_room_for_the_other_resources() {
    let greedy = config_map("a", json!({"k": "${lists.range(999999999999)}"}));
    let (error, member) = first_error(json!([greedy, config_map("b", json!({"k": "${cluster.name}"}))]));
    assert_has(&error, "resource a: template.data.k");
    assert_eq!(member.names(), ["b"]);
}

#[test]
fn schemas_and_nesting_cannot_explode() {
    let doubling = |level: usize| {
        (format!("T{level}"), ["a", "b", "c", "d"].into_iter().map(|key| (key, format!("T{}", level + 1))).collect())
    };
    let types: Value = (0..14).map(doubling).chain([("T14".to_owned(), json!("string"))]).collect();
    assert_has(&refusal(&[&app(json!({"spec": {"x": "T0"}, "types": types}), json!([]))]), "larger than 20000 steps");
    let lists = format!("{}string", "[]".repeat(1000));
    assert_has(&refusal(&[&app(json!({"spec": {"x": lists}}), json!([]))]), "more than 16 levels");

    let chain = |levels: usize, ids: &[&str]| {
        let level = |level: usize| {
            let inner = ids.iter().map(|id| instance_of(&format!("K{}", level + 1), id, json!({})));
            spec_of(&format!("K{level}"), json!({}), inner.collect())
        };
        let specs: Vec<Value> = (0..levels).map(level).collect();
        refusal(&specs.iter().collect::<Vec<_>>())
    };
    assert_has(&chain(9, &["a"]), "nest more than 8 deep");
    assert_has(&chain(5, &["a", "b", "c", "d"]), "more than 500");
    assert_has(&chain(200, &["a"]), "is invalid");
}

#[test]
fn evaluations_can_share_one_budget() {
    let template = Template::compile(&json!("${size(lists.range(90000))}"), &[], "f").unwrap();
    let mut budget = Budget::default();
    let passed = (0..10).filter(|_| template.evaluate(&[], &mut budget).is_ok()).count();
    assert_eq!((passed, budget.is_spent()), (5, true));
    assert!(Predicate::compile("${true}", &[], "f").unwrap().holds(&[], &mut budget).is_err());
    let definition = compile(&[&app(json!({}), json!([config_map("a", json!({}))]))]).unwrap();
    assert!(!walk::evaluate(&definition, &json!({}), &json!({}), &mut Member::default(), &mut budget).is_complete());
}
