//! What expressions give.

use super::*;

/// Each line must be true. The expected values follow the CEL specification, cel-go's extensions
/// and Kubernetes' libraries; the hashes are the published test vectors.
const TRUTHS: &str = r#"
v.n + 1 == 4 && v.n - 5 == -2 && v.n * 2 == 6 && 7 / 2 == 3 && -7 % 3 == -1 && -v.n == -3
1u + 2u == 3u && 1.5 * 2.0 == 3.0 && v.f * 2 == 3.0 && 1 == 1.0 && 1u == 1 && 1 < 1.5 && -1 < 1u
'a' + 'b' == 'ab' && [1] + [2] == [1, 2] && b'a' + b'b' == b'ab' && 'a' < 'b' && !(1 == 'a') && v.none == null
2 in v.list && 'a' in v.map && !('z' in v.map) && v.list[0] == 3 && v.map['b'] == 2 && {1: 'x'}[1u] == 'x'
(v.n > 2 ? 'big' : v.absent) == 'big' && (v.absent || true) && !(v.absent && false) && (1 / 0 == 1 || true)
has(v.map.a) && !has(v.map.z) && !has(v.?x.y) && !has(v.none.x) && {'a-b': 1}.`a-b` == 1
size(v.s) == 5 && v.list.size() == 3 && size(v.map) == 2 && size(b'ab') == 2 && size(bytes(v.s)) == 6
string(1) == '1' && string(1.5) == '1.5' && string(true) == 'true' && string(b'a') == 'a' && dyn(1) == 1
int('12') == 12 && int(-2.9) == -2 && uint(1) == 1u && double('1.5') == 1.5 && double(1) == 1.0 && bool('true')
type(1) == int && type(v.s) == string && type(v.map) == map && type(null) == null_type && type(1) != type(1u)
v.list.all(x, x > 0) && v.list.exists(x, x == 2) && v.list.exists_one(x, x > 2) && !v.list.existsOne(x, x > 1)
[0, 1].exists(x, 1 / x == 1) && !([0, 1].all(x, 1 / x == 2)) && [].all(x, false)
v.list.map(x, x * 2) == [6, 2, 4] && v.list.map(x, x > 1, -x) == [-3, -2] && v.list.filter(x, x < 3) == [1, 2]
v.map.map(k, k) == ['a', 'b'] && v.list.map(v, [1].map(x, x + v)) == [[4], [2], [3]]
v.map.all(k, n, v.map[k] == n) && v.list.exists(i, n, i == n) && v.list.existsOne(i, n, i == 0)
v.list.transformList(i, n, i * n) == [0, 1, 4] && v.list.transformList(i, n, i > 0, n) == [1, 2]
v.map.transformMap(k, n, n * 2) == {'a': 2, 'b': 4} && v.map.transformMapEntry(k, n, n > 1, {string(n): k}) == {'2': 'b'}
cel.bind(x, v.n + 1, cel.bind(y, x * x, x + y)) == 20
v.?x.?y.orValue(1) == 1 && v.?map.a.value() == 1 && !v.list[?9].hasValue() && v.?x.or(v.?n).orValue(0) == 3
v.?n.optMap(n, n + 1) == optional.of(4) && v.?map.optFlatMap(m, m.?z) == optional.none() && v.?n.orValue(1 / 0) == 3
[?v.?x, ?v.?n] == [3] && {?'a': v.?x, ?'b': v.?n} == {'b': 3} && !optional.ofNonZeroValue('').hasValue()
optional.unwrap([v.?x, v.?n]) == [3] && [v.?n].unwrapOpt() == [3] && v.list.first().value() == 3 && !([].last().hasValue())
v.s.contains('éll') && v.s.startsWith('hé') && v.s.endsWith('lo') && v.s.charAt(1) == 'é' && v.s.charAt(5) == ''
v.s.indexOf('l') == 2 && v.s.indexOf('l', 3) == 3 && v.s.indexOf('z') == -1 && v.s.lastIndexOf('l') == 3 && v.s.lastIndexOf('l', 2) == 2
v.s.upperAscii() == 'HéLLO' && 'Ab'.lowerAscii() == 'ab' && ' a\n'.trim() == 'a' && v.s.reverse() == 'olléh'
v.s.substring(2) == 'llo' && v.s.substring(1, 3) == 'él' && v.s.replace('l', 'L') == 'héLLo' && v.s.replace('l', '', 1) == 'hélo'
'a,b,c'.split(',') == ['a', 'b', 'c'] && 'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'a,b'.split(',', 0) == [] && 'aé'.split('') == ['a', 'é']
['a', 'b'].join('-') == 'a-b' && ['a', 'b'].join() == 'ab' && strings.quote('a\n') == '\x22a\\n\x22'
'%s:%d %.2f%% %x %X %o %b %.1e'.format(['a', 1, 1.5, 255, 'z', 8, 5, 1500.0]) == 'a:1 1.50% ff 7A 10 101 1.5e+03'
'%s %s'.format([[1, null], v.map]) == '[1, null] {a: 1, b: 2}'
'ab1'.matches('^[a-z]+\\d$') && matches('a', 'a') && !'é'.matches('\\w') && 'a'.matches('a' + '*') && 'a-'.matches('^[\\w-]{1,63}$')
'a12b3'.find('[0-9]+') == '12' && 'a'.find('b') == '' && 'a12b3'.findAll('[0-9]+') == ['12', '3'] && 'a1b3'.findAll('\\d', 1) == ['1']
lists.range(3) == [0, 1, 2] && v.list.slice(1, 3) == [1, 2] && [[1], [[2]], 3].flatten() == [1, [2], 3] && [[[1]]].flatten(2) == [1]
[1, 2, 1].distinct() == [1, 2] && v.list.reverse() == [2, 1, 3] && v.list.sort() == [1, 2, 3] && v.list.sortBy(x, -x) == [3, 2, 1]
v.list.sum() == 6 && [].sum() == 0 && v.list.min() == 1 && v.list.max() == 3 && !v.list.isSorted() && [1, 1, 2].isSorted()
[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && [1].indexOf(5) == -1
lists.setAtIndex(v.list, 0, 9) == [9, 1, 2] && lists.insertAtIndex(v.list, 3, 9) == [3, 1, 2, 9] && lists.removeAtIndex(v.list, 1) == [3, 2]
{'a': {'x': 1}, 'b': 1}.merge({'a': {'y': 2}}) == {'a': {'y': 2}, 'b': 1}
{'a': {'x': 1, 'l': [1]}}.deepMerge({'a': {'y': 2, 'l': [2]}}) == {'a': {'x': 1, 'y': 2, 'l': [2]}}
base64.encode(b'hello') == 'aGVsbG8=' && base64.decode('aGVsbG8=') == b'hello' && base64.decode('aGVsbG8') == b'hello'
json.marshal(v.map) == '{\x22a\x22:1,\x22b\x22:2}' && json.unmarshal(json.marshal(v)) == v
'%x'.format([hash.sha256('abc')]) == 'ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad'
'%x %x'.format([hash.md5('abc'), hash.fnv64a('a')]) == '900150983cd24fb0d6963f7d28e17f72 af63dc4c8601ec8c'
random.seededString(10, 'demo') == 'ss1qdl02ss' && random.seededInt(1000, 1256, 'abc') == 1000 + 0xea
timestamp('2026-03-01T10:20:30Z') + duration('1h30m') == timestamp('2026-03-01T12:50:30+01:00') && int(timestamp(5)) == 5
timestamp(90) - timestamp(0) == duration('1.5m') && string(duration('-1500ms')) == '-1.5s' && duration('1h') > duration('59m')
cel.bind(t, timestamp('2026-03-01T10:20:30.5Z'), [t.getFullYear(), t.getMonth(), t.getDate(), t.getDayOfMonth(), t.getDayOfYear(), t.getDayOfWeek()] == [2026, 2, 1, 0, 59, 0])
cel.bind(t, timestamp('2026-03-01T10:20:30.5Z'), [t.getHours('-02:00'), t.getMinutes(), t.getSeconds(), t.getMilliseconds()] == [8, 20, 30, 500]) && duration('2h').getMinutes() == 120
quantity('500m').isLessThan(quantity('1')) && quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('1e3').compareTo(quantity('1k')) == 0
quantity('1.5Ki').asInteger() == 1536 && !quantity('1m').isInteger() && quantity('250m').asApproximateFloat() == 0.25 && quantity('1E').isInteger()
quantity('1').add(quantity('500m')).sub(1) == quantity('0.5') && quantity('-1').sign() == -1 && sign(quantity('0')) == 0
isQuantity('1Mi') && !isQuantity('1MB') && !isQuantity('') && !isQuantity('1.2.3') && !isQuantity('Mi')
semver('1.2.3').major() == 1 && semver('1.2.3').minor() == 2 && semver('v1.02', true).patch() == 0 && isSemver('1.0.0') && !isSemver('v1')
semver('1.0.0-rc.1').isLessThan(semver('1.0.0')) && semver('1.10.0').isGreaterThan(semver('1.9.0')) && semver('1.0.0+a').compareTo(semver('1.0.0+b')) == 0
cel.bind(u, url('https://u:p@example.com:8443/a b?x=1&x=2'), [u.getScheme(), u.getHost(), u.getHostname(), u.getPort(), u.getEscapedPath()] == ['https', 'example.com:8443', 'example.com', '8443', '/a%20b'] && u.getQuery() == {'x': ['1', '2']})
url('http://[::1]').getHostname() == '::1' && url('http://a').getEscapedPath() == '' && isURL('/path') && !isURL('example.com')
ip('10.0.0.1').family() == 4 && isIP('::1') && !isIP('::ffff:1.2.3.4') && !isIP('01.2.3.4') && !ip.isCanonical('2001:DB8::1')
ip('::1').isLoopback() && ip('0.0.0.0').isUnspecified() && ip('fe80::1').isLinkLocalUnicast() && ip('224.0.0.1').isLinkLocalMulticast() && ip('10.0.0.1').isGlobalUnicast()
cidr('10.0.0.0/8').containsIP('10.1.2.3') && !cidr('10.0.0.0/8').containsIP(ip('::1')) && cidr('0.0.0.0/0').containsCIDR('10.0.0.0/8') && !cidr('10.0.0.0/9').containsCIDR('10.0.0.0/8')
string(cidr('10.1.2.3/16').masked()) == '10.1.0.0/16' && cidr('::1/128').ip() == ip('::1') && cidr('::/64').prefixLength() == 64 && !isCIDR('10.0.0.0/33')
math.greatest(1, 2.5, 2u) == 2.5 && math.least(v.list) == 1 && math.least(-4) == -4 && type(math.greatest(1, 1.0)) == int
[math.ceil(-1.2), math.floor(-1.2), math.round(-2.5), math.trunc(1.9), math.sqrt(81), math.ceil(v.n)] == [-1.0, -2.0, -3.0, 1.0, 9.0, 3.0]
math.abs(-3) == 3 && math.abs(-1.5) == 1.5 && [math.sign(-7), math.sign(7u), math.sign(0.0), math.sign(-0.1)] == [-1, 1, 0, -1]
math.isInf(1.0 / 0.0) && math.isNaN(math.sqrt(-1)) && !math.isFinite(0.0 / 0.0) && math.isFinite(v.f)
[math.bitAnd(6, -3), math.bitOr(4u, 1u), math.bitXor(6, 3), math.bitNot(0)] == [4, 5u, 5, -1]
[math.bitShiftLeft(3, 2), math.bitShiftLeft(1, 64), math.bitShiftRight(-1, 60), math.bitShiftRight(8u, 200)] == [12, 0, 15, 0]
['2026-01-15T23:30:00Z', '2026-07-15T23:30:00Z'].map(t, timestamp(t).getHours('Europe/Paris')) == [0, 1] && timestamp(0).getDate('America/Lima') == 31
type(timestamp(0)) == google.protobuf.Timestamp && '%s'.format([type(duration('1s'))]) == 'google.protobuf.Duration'
'%s %d %f %e %s'.format([1.0 / 0.0, -1.0 / 0.0, 1.0 / 0.0, 0.0 / 0.0, [-1.0 / 0.0]]) == 'Infinity -Infinity Infinity NaN [-Infinity]'
url('file:///x').getEscapedPath() == '/x' && url('file:///x').getHost() == '' && url('MailTo:a@b').getScheme() == 'mailto' && !isURL('://a') && !isURL('../a')
'a]'.matches('^[^[]+$') && '&'.matches('[a&&b]') && '-'.matches('[+--]') && 'a-'.matches('^[a-z--]+$') && ']1'.matches('^[][:digit:]]+$') && !'\v'.matches('\\s')
!isURL('https://a:http/') && !isURL('https://a/%zz') && isURL('https://u:p@[::1]:80/%20') && int(timestamp('1969-12-31T23:59:59.5Z')) == -1
v.s.matches('^.{1,253}$') && !''.matches('^.{1,253}$') && v.s.matches('^[^/]{5,1000}$') && !v.s.matches('^.{6,253}$')
"#;

#[test]
fn operators_macros_and_functions_give_what_cel_gives() {
    let lines = TRUTHS.lines().filter(|line| !line.is_empty());
    let wrong: Vec<_> = lines
        .map(|line| (line, evaluate(&format!("${{{line}}}"))))
        .filter(|(_, got)| *got != Ok(json!(true)))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_function_is_tested_and_documented() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/definitions.md")).unwrap();
    for name in expr::function_names().filter(|name| !name.ends_with('_') && *name != "omit") {
        assert!(TRUTHS.contains(&format!("{name}(")), "{name} is not tested");
        assert!(manual.contains(&format!("`{name}`")), "{name} is not documented");
    }
}

#[test]
fn a_standalone_expression_keeps_its_type_and_others_are_joined() {
    for (text, expected) in [
        ("${v.n}", json!(3)),
        ("${ v.map }", json!({"a": 1, "b": 2})),
        ("${v.f * 2.0}", json!(3)),
        ("${v.?x}", json!(null)),
        ("${v.?n}", json!(3)),
        ("${[timestamp(0), duration('90s')]}", json!(["1970-01-01T00:00:00Z", "90s"])),
        ("a-${v.s}-${string(v.n)}", json!("a-héllo-3")),
        (r#"${"${PATH}"}:/bin"#, json!("${PATH}:/bin")),
        (r#"${{"a": "}"}.a}"#, json!("}")),
        ("$5 {a} ${v.s} ${never closed", json!("$5 {a} héllo ${never closed")),
    ] {
        assert_eq!(evaluate(text), Ok(expected), "{text}");
    }
}

#[test]
fn an_error_names_the_field_the_expression_and_the_cause() {
    for (code, cause) in [
        ("v.map.z", "v.map.z is not set"),
        ("v.list[7]", "v.list[7] is not set"),
        ("v.map[v.s]", "v.map[...] is not set"),
        ("v.n + 'a'", "cannot compute int + string"),
        ("v.n.x", "cannot look up string in int"),
        ("1 / 0", "division by zero"),
        ("9223372036854775807 + 1", "out of range"),
        ("-9223372036854775808 / -1", "out of range"),
        ("0u - 1u", "out of range"),
        ("int(1e30)", "out of range"),
        ("0.0 / 0.0", "not finite"),
        ("[0.0 / 0.0, 1.0].sort()", "cannot order"),
        ("[1, 'a'].sort()", "cannot order"),
        ("b'a'", "bytes are not JSON"),
        ("{1: 2}", "expected string keys"),
        ("{'a': 1, 'a': 2}", "same key twice"),
        ("v.s.substring(4, 2)", "substring: the index is out of range"),
        ("v.list.slice(2, 1)", "slice: the index is out of range"),
        ("v.n.orValue(1)", "expected an optional"),
        ("timestamp(0).getHours('Europe/Atlantis')", "must be a name such as"),
        ("timestamp('0000-12-31T23:59:59Z')", "in range"),
        ("timestamp('0001-01-01T00:00:00Z') - duration('1ns')", "out of range"),
        ("math.abs(-9223372036854775808)", "out of range"),
        ("math.least([])", "the list is empty"),
        ("math.greatest(1, 'a')", "expected a number"),
        ("math.bitAnd(1, 1u)", "two ints or two uints"),
        ("math.bitShiftLeft(1, -1)", "negative"),
        ("v.s.matches('(.{1000}){1000}')", "too large"),
        ("w.x", "unknown variable w; known here: v"),
        ("frobnicate(v)", "unknown function frobnicate"),
        ("v.s.shout()", "unknown function shout"),
        ("math.pow(1, 2)", "unknown function math.pow"),
        ("sets.contains([1], [1])", "unknown function sets.contains"),
        ("false ? nope() : 1", "unknown function nope"),
        ("v.s.split()", "split is called with the wrong arguments"),
        ("v.list.map(1, 2)", "must be a plain name"),
        ("v.s.matches('(')", "regular expression is not valid"),
        ("omit()", "no field to remove"),
        ("Pod{a: 1}", "not supported"),
        ("1 +", "syntax error at 1:"),
        ("", "is empty"),
    ] {
        let message = evaluate(&format!("${{{code}}}")).unwrap_err().message;
        assert!(message.starts_with(&format!("field: ${{{code}}}: ")), "{message}");
        assert_has(&message, cause);
    }
    assert_has(&evaluate("n=${v.n}").unwrap_err().message, "wrap the expression in string()");
    assert_has(&evaluate("${a ${b}}").unwrap_err().message, "do not nest");
}

#[test]
fn omit_removes_a_field_or_an_element_and_keys_are_never_expanded() {
    let tree = json!({"a": "${omit()}", "b": [1, "${true ? omit() : 2}"], "${c}": "${{'x': omit(), 'y': 1}}"});
    let template = Template::compile(&tree, &[], "resources[0]").unwrap();
    assert_eq!(template.evaluate(&[], &mut Budget::default()), Ok(json!({"b": [1], "${c}": {"y": 1}})));
    assert!(!template.is_literal());
    assert!(Template::compile(&json!({"${c}": ["$", "${"]}), &[], "").unwrap().is_literal());
}

#[test]
fn a_predicate_is_false_while_its_data_is_missing() {
    let text = "${self.status.phase == 'Up'}";
    let predicate = Predicate::compile(text, &["self"], "health[0]").unwrap();
    let holds = |object: Value| predicate.holds(&[("self", &object)], &mut Budget::default());
    assert_eq!(holds(json!({"status": {"phase": "Up"}})), Ok(true));
    assert_eq!(holds(json!({"status": {"phase": "Down"}})), Ok(false));
    assert_eq!(holds(json!({})), Ok(false));
    assert_eq!(predicate.text(), text);

    let number = Predicate::compile("${1}", &[], "health[0]").unwrap();
    assert_eq!(
        number.holds(&[], &mut Budget::default()).unwrap_err().message,
        "health[0]: ${1}: expected a bool, found int"
    );
    for text in ["true", "${true} ${true}", "${true"] {
        assert_has(&Predicate::compile(text, &[], "health[0]").unwrap_err().message, "must be one ${...} expression");
    }
}
