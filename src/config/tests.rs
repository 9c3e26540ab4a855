use std::{path::Path, time::Duration};

use proptest::{
    prelude::*,
    test_runner::{Config as Cases, RngSeed},
};
use serde_json::{Value, json};

use super::{input::documents, *};
use crate::model::Retry;

const EXAMPLE: &str = include_str!("../../config/config.example.yaml");

fn read(text: impl AsRef<[u8]>) -> Result<Config, Error> {
    parse(text.as_ref(), Path::new("etc/config.yaml"))
}

fn values(text: &str) -> Vec<Value> {
    documents(text.as_bytes(), "in.yaml").unwrap().into_iter().map(|document| document.value).collect()
}

fn seconds(initial: u64, max: u64) -> Retry {
    Retry { initial: Duration::from_secs(initial), max: Duration::from_secs(max) }
}

#[test]
fn the_example_reads_as_written() {
    let config = read(EXAMPLE).unwrap();
    let [eu, us, hub, edge] = &config.clusters[..] else { panic!("{config:?}") };
    assert_eq!(
        eu.credentials,
        Credentials::Kubeconfig { path: "etc/eu.kubeconfig".into(), context: Some("eu-1".into()) }
    );
    assert_eq!(json!(eu.cluster.labels), json!({"fedsync.io/cluster": "eu-1", "region": "eu", "tier": "prod"}));
    assert!(
        matches!(&us.credentials, Credentials::Secret { name, allow_exec: false, .. } if name == "us-1-kubeconfig")
    );
    assert_eq!((us.tuning.retry, hub.tuning.retry), (seconds(2, 90), seconds(1, 60)));
    assert_eq!((&hub.credentials, &edge.credentials), (&Credentials::InCluster, &Credentials::Agent));
    let names = Vec::from_iter(config.inventories.iter().map(|inventory| inventory.name.as_str()));
    assert_eq!(names, ["secrets", "capi", "argoCD", "clusterProfiles"]);
    assert_eq!(config.inventories[1].tuning.retry, seconds(1, 120));
}

#[test]
fn a_bad_inventory_is_named_by_its_key() {
    assert_eq!(read("inventories: [{secrets: {}}]").unwrap().clusters, []);
    let many = |count: usize| json!(Vec::from_iter((0..count).map(|n| format!("n{n}"))));
    for (inventories, expected) in [
        ("", "inventories: no inventories are listed"),
        ("[{name: a}]", "inventories[0]: give exactly one of"),
        ("[{secrets: {}, argoCD: {namespaces: [a]}}]", "give exactly one of"),
        ("[{secrets: }]", "inventories[0].secrets: expected keys and values, found nothing"),
        ("[{clusterApi: {namespaces: [a]}}]", "did you mean clusterAPI?"),
        ("[{argoCD: {}}]", "argoCD: the key namespaces is missing"),
        ("[{secrets: {namespaces: }}]", "namespaces: expected a list"),
        ("[{secrets: {namespaces: []}}]", "name at least one namespace"),
        ("[{secrets: {namespaces: ['*']}}]", "takes no wildcard"),
        (&format!("[{{secrets: {{namespaces: {}}}}}]", many(101)), "101 namespaces are more than the limit"),
        (&json!(vec![json!({"secrets": {}}); 33]).to_string(), "33 inventories are more than the limit"),
        ("[{secrets: {selector: }}]", "selector: expected keys and values"),
        ("[{secrets: {providersFile: p}}]", "providersFile: unknown key"),
        (
            "[{argoCD: {namespaces: [a]}}, {secrets: {}, name: argocd}]",
            "[1]: an earlier inventory is also called \"argoCD\"",
        ),
        ("[{secrets: {}, name: A}]", "name: \"A\" is not a valid name"),
        ("[{secrets: {}, namePrefix: -a}]", "namePrefix: \"-a\" cannot start a name"),
        ("[{secrets: {}, labels: {fedsync.io/cluster: a}}]", "is always the cluster's name"),
        ("[{secrets: {}, labelKeys: }]", "labelKeys: expected a list"),
        ("[{secrets: {}, labelKeys: [a b]}]", "labelKeys[0]: \"a b\" is not a label key"),
    ] {
        let error = read(format!("clusters: []\ninventories: {inventories}")).unwrap_err().to_string();
        assert!(error.contains(":2: ") && error.contains(expected), "{error}");
    }
}

#[test]
fn a_bad_providers_file_is_named_by_its_key() {
    let parse = |rest: &str| {
        let text = format!("providers: [{{name: a, {rest}}}]");
        super::parse_providers(text.as_bytes(), Path::new("etc/p.json")).map_err(|error| error.to_string())
    };
    let exec = "execConfig: {apiVersion: v, command: bin/a, args: [7], env: null}";
    let provider = parse(&format!("{exec}, profileSourcedCLIArgsPolicy: ''")).unwrap().remove(0);
    assert_eq!((provider.command, provider.args, provider.takes_args), ("etc/bin/a".into(), vec!["7".into()], false));
    let values = format!("config: {{}}\nproviders: [{{name: a, {exec}}}]");
    let of_values = |text: &str| super::parse_file_or_values(text.as_bytes(), Path::new("etc/values.yaml"));
    assert_eq!(
        of_values(&values).unwrap().providers_of_chart,
        Some(("etc/providers.json".into(), parse(exec).unwrap()))
    );
    assert_eq!(of_values(&values.replace("execConfig", "execconfig")).unwrap_err().key, "providers[0].execconfig");
    for (rest, expected) in [
        ("", "etc/p.json:1: providers[0]: the key execConfig is missing"),
        ("execConfig: {apiVersion: v, command: ' '}", "execConfig.command: is empty"),
        (&format!("{exec}, profileSourcedCLIArgsPolicy: Replace"), "expected Ignore or Append, found \"Replace\""),
    ] {
        let error = parse(rest).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn what_is_left_out_has_its_default() {
    let config = read("clusters: [{name: a, secretRef: {name: s}, labels: }]\ntenancy:").unwrap();
    let tuning = crate::model::Tuning {
        qps: 200.0,
        burst: 400,
        retry: seconds(1, 60),
        discovery_interval: Duration::from_secs(600),
        max_deletes: 20,
    };
    assert_eq!((&*config.federation, &config.tenancy, &config.clusters[0].tuning), ("default", &None, &tuning));
    assert!(
        matches!(&config.clusters[0].credentials, Credentials::Secret { key, namespace: None, .. } if key == "value")
    );
    assert_eq!(read("clusters: []").unwrap().clusters, []);
}

#[test]
fn an_inherited_retry_bound_gives_way() {
    let text =
        "retry: {initial: 1h}\nclusters: [{name: a, inCluster: yes}, {name: b, kubeconfig: b, retry: {max: 5s}}]";
    let retries: Vec<_> = read(text).unwrap().clusters.iter().map(|entry| entry.tuning.retry).collect();
    assert_eq!(retries, [seconds(3600, 3600), seconds(5, 5)]);
}

#[test]
fn a_file_reads_alike_however_it_was_saved() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let marked = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    let json = serde_json::to_string_pretty(&values(EXAMPLE)[0]).unwrap();
    let forms = [
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(EXAMPLE, u16::to_le_bytes),
        utf16(EXAMPLE, u16::to_be_bytes),
        EXAMPLE.replace('\n', "\r").into_bytes(),
        format!("---\n---\n{EXAMPLE}...\n---\n# nothing\n\u{1a}").into_bytes(),
        [b"# Z\xfcrich\n", EXAMPLE.as_bytes()].concat(),
        EXAMPLE.replace("1m30s", "90s").replace("qps: 200", "qps: \"200.0\"").replace(": false", ": no").into_bytes(),
        json.replace("  ", "\t").into_bytes(),
    ];
    for (index, form) in forms.iter().enumerate() {
        assert_eq!(read(form), Ok(read(EXAMPLE).unwrap()), "form {index}");
    }
}

#[test]
fn labels_stay_as_typed_through_anchors_and_merges() {
    let text = "
clusters:
  - &base {name: 1, kubeconfig: k, labels: &labels {a: 7, b: 1.10, c: true, d: no, e: 007}}
  - {name: 2, <<: *base, labels: {c: False, <<: [*labels, {a: 8, f: 1e3}]}}
";
    let labels =
        json!({"a": "7", "b": "1.10", "c": "False", "d": "no", "e": "007", "f": "1e3", "fedsync.io/cluster": "2"});
    assert_eq!(json!(read(text).unwrap().clusters[1].cluster.labels), labels);
}

#[test]
fn an_error_names_the_line_the_key_and_the_cause() {
    let entry = |rest: &str| format!("clusters:\n  - name: a\n    kubeconfig: k\n    {rest}\n");
    let rule = |rule: &str| format!("clusters: []\ntenancy:\n  rules:\n    - {rule}\n");
    let freeze = |rest: &str| format!("clusters: []\nfreezes:\n  - {{name: f, duration: 1h, {rest}}}\n");
    for (text, expected) in [
        ("# nothing\n".into(), ": the file is empty"),
        ("federation: a".into(), ":1: clusters: no clusters are listed"),
        ("federation: a\nclusters:\n".into(), ":2: clusters: no clusters are listed"),
        ("clusters: {}".into(), ":1: clusters: expected a list, found keys and values"),
        ("clusters: []\n---\nclusters: []".into(), ":3: a second document"),
        ("clusters: []\nclusters: []".into(), ":2: clusters: the key is given twice, first on line 1"),
        ("federation:\u{a0}a # b\n\nclusters: []".into(), ":1: not valid YAML: replace the no-break space"),
        ("// mine\n{\"clusters\": []}".into(), ":1: not valid YAML: a comment starts with #"),
        ("```yaml\nclusters: []\n```".into(), ":1: not valid YAML: remove the Markdown fence"),
        ("clusters: []\n\0\0".into(), ":2: found a NUL byte"),
        ("clusters: []\nretry: {max: 30}".into(), ":2: retry.max: \"30\" is not a duration"),
        ("clusters: []\nretry: {initial: 2s, max: 1s}".into(), ":2: retry.max: is less than initial"),
        ("clusters: []\ndiscoveryInterval: 0s".into(), ":2: discoveryInterval: must be at least 1s"),
        ("clusters: []\nsafety: {maxDeletes: -1}".into(), ":2: safety.maxDeletes: expected a whole number"),
        ("clusters: [{name: EU, inCluster: true}]".into(), ":1: clusters[0].name: \"EU\" is not a valid name"),
        ("clusters: [{name: a}]".into(), ":1: clusters[0]: give one of"),
        ("clusters: [{kubeconfig: k}]".into(), ":1: clusters[0]: the key name is missing"),
        ("clusters: [{name: a, kubeconfig: ~/k}]".into(), ":1: clusters[0].kubeconfig: ~ is not expanded"),
        (entry("lables: {}"), ":4: clusters[0].lables: unknown key; the keys here are name, "),
        (entry("secret_ref: {}"), ":4: clusters[0].secret_ref: unknown key; did you mean secretRef?"),
        (entry("inCluster: true"), ":2: clusters[0]: give only one of"),
        (entry("allowExec: true"), ":4: clusters[0].allowExec: applies only to secretRef"),
        (entry("qps: 0"), ":4: clusters[0].qps: expected a number from 0.01 to 1000000, found \"0\""),
        (entry("qps: NaN"), ":4: clusters[0].qps: expected a number"),
        (entry("burst: 1.5"), ":4: clusters[0].burst: expected a whole number"),
        (entry("drain: maybe"), ":4: clusters[0].drain: expected true or false"),
        (entry("labels: {a: b c}"), ":4: clusters[0].labels.a: \"b c\" is not a label value"),
        (entry("labels: {a: }"), ":4: clusters[0].labels.a: the label has no value"),
        (entry("labels: {fedsync.io/cluster: b}"), ":4: clusters[0].labels: fedsync.io/cluster is always"),
        (entry("\"\\e[2J\": 1"), ":4: clusters[0]. [2J: unknown key"),
        (entry("qps: \"1"), ":4: not valid YAML"),
        (entry("\n  - {name: a, inCluster: true}"), ":5: clusters[1].name: duplicate name \"a\", first used on line 2"),
        ("clusters: []\ntenancy:\n  rules:\n".into(), ":3: tenancy.rules: expected a list, found nothing"),
        (freeze("schedule: 0 25 * * *"), ":3: freezes[0].schedule: \"0 25 * * *\" is not"),
        (freeze("schedule: 0 18 * * FRI, timeZone: Berlin"), ":3: freezes[0].timeZone: \"Berlin\" is not a time zone"),
        (freeze("timeZone: UTC"), ":3: freezes[0]: the key schedule is missing"),
        (rule("{namespaces: ['a?']}"), ":4: tenancy.rules[0].namespaces[0]: \"a?\" is not"),
        (rule("{namespaces: [a], clusterSelector: {tier: dev}}"), ":4: tenancy.rules[0].clusterSelector.tier: unknown"),
        (
            rule("{namespaces: [a], clusterSelector: {matchExpressions: [{key: a, operator: In}]}}"),
            ":4: tenancy.rules[0].clusterSelector: operator In on \"a\" needs values",
        ),
    ] {
        let error = read(&text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("etc/config.yaml{expected}")), "{text:?} gave {error}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (1..30).map(level).collect::<String>());
    let link = |n: usize| format!("a{n}: &a{n} [*a{}]\n", n - 1);
    let chain = format!("a0: &a0 x\n{}", (1..500).map(link).collect::<String>());
    for (text, expected) in [
        (bomb, "aliases expand to more than"),
        (chain, "nested deeper than"),
        ("- ".repeat(100_000), "nested deeper than"),
        ("a: &a [*a]".into(), "refers to a value that contains it"),
        ("#".repeat(FILE_LIMIT + 1), "larger than the limit of 4 MiB"),
        (format!("clusters: [{}]", "a,".repeat(1001)), "more than the limit of 1000"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn tenancy_rules_bound_namespaces() {
    let config = read(
        "
clusters: [{name: dev, kubeconfig: k, labels: {tier: dev}}, {name: prod, kubeconfig: k}]
tenancy:
  rules:
    - {namespaces: [team-*, a*b*ba], clusterSelector: {matchLabels: {tier: dev}}}
    - {namespaces: [team-ops], clusters: [prod], allowAdopt: true}
",
    )
    .unwrap();
    let tenancy = config.tenancy.as_ref().unwrap();
    for (namespace, cluster, expected) in [
        ("team-a", "dev", (true, false)),
        ("team-a", "prod", (false, false)),
        ("my-team-a", "dev", (false, false)),
        ("team-ops", "prod", (true, true)),
        ("team-ops", "dev", (true, false)),
        ("team-ops2", "prod", (false, false)),
        ("abba", "dev", (true, false)),
        ("aba", "dev", (false, false)),
    ] {
        let cluster = &config.cluster(cluster).unwrap().cluster;
        assert_eq!(
            (tenancy.reaches(namespace, cluster), tenancy.may_adopt(namespace, cluster)),
            expected,
            "{namespace}"
        );
    }
    let dev = &config.clusters[0].cluster;
    assert!(Tenancy::default().reaches("any", dev) && Tenancy::default().may_adopt("any", dev));
    assert!(!Tenancy { rules: Some(Vec::new()), ..Tenancy::default() }.reaches("any", dev));
}

#[test]
fn durations_need_a_unit() {
    for (text, millis) in [("500ms", 500), ("90s", 90_000), ("1m30s", 90_000), ("1.5m", 90_000), ("0s", 0)] {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
    }
    let huge = ["99999999999999999999h", "18446744073709551615s 1000ms", "1844674407 3709551615s 1000ms"];
    for text in ["", "30", "-1s", "5M", "soon", "366d"].into_iter().chain(huge) {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn manifests_come_in_documents_lists_and_json_streams() {
    let lines = |text: &str| -> Vec<_> {
        let documents = documents(text.as_bytes(), "in.yaml").unwrap();
        documents
            .iter()
            .map(|document| format!("{}@{}", document.value["kind"].as_str().unwrap(), document.line))
            .collect()
    };
    let yaml =
        "---\nkind: A\n---\n# none\n---\nkind: List\nitems:\n- kind: B\n- kind: C\n---\n\u{feff}kind: AllowList\n";
    assert_eq!(lines(yaml), ["A@2", "B@8", "C@9", "AllowList@11"]);
    assert_eq!(lines("{\"kind\":\n\"A\"}\n{\"kind\":\"List\",\"items\":[{\"kind\":\"B\"}]}"), ["A@1", "B@3"]);
    assert!(lines("kind: List\nitems:\n").is_empty());
}

#[test]
fn scalars_read_as_in_kubectl_except_in_labels() {
    let text = r#"
plain: [no, on, ~, 0644, 0x1F, 1_000, -7, 1.10, 1e3, 089, "7", !!str 7, 1.2.3, 2026-01-02, 500m, -inf, 1:30, !!binary aGk=]
labels: {a: 7, b: 1.10, c: no, gone: null}
selector: {app: true, matchLabels: {a: 010}, matchExpressions: [{key: a, values: [1, yes]}]}
"#;
    let expected = json!({
        "plain": [false, true, null, 420, 31, 1000, -7, 1.1, 1000, 89, "7", "7", "1.2.3", "2026-01-02", "500m", "-inf", "1:30", "hi"],
        "labels": {"a": "7", "b": "1.10", "c": "no", "gone": null},
        "selector": {"app": "true", "matchLabels": {"a": "010"}, "matchExpressions": [{"key": "a", "values": ["1", "yes"]}]},
    });
    assert_eq!(values(text), [expected]);
}

#[test]
fn errors_do_not_quote_values() {
    let forms: [&[u8]; 7] = [
        b"hunter2",
        b"token: \"hunter2",
        b"token: *hunter2",
        b"token: hunter2: x",
        b"token: !!binary hunter2!",
        b"token: hunter2\ntoken: hunter2",
        b"token: hunter2\xff",
    ];
    for form in forms {
        for error in
            [documents(form, "in").unwrap_err(), input::kubeconfig(form, "in").unwrap_err(), read(form).unwrap_err()]
        {
            assert!(error.line.is_some() && !error.to_string().contains("hunter2"), "{error}");
        }
    }
}

proptest! {
    #![proptest_config(Cases { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Cases::default() })]

    #[test]
    fn a_damaged_file_is_read_or_refused_in_one_line(at in 0..EXAMPLE.len(), noise in "[-&*<:{}\\[\\]!|\"\n\t\u{1b}é a1]{0,6}") {
        let (head, tail) = EXAMPLE.as_bytes().split_at(at);
        if let Err(error) = read([head, noise.as_bytes(), tail].concat()) {
            prop_assert!(error.line.is_some() && !error.to_string().contains(char::is_control), "{error}");
        }
    }
}
