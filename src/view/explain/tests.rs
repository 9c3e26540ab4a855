use super::{advice::Case, steps};
use crate::{api::Reason, view::Audience};

#[test]
fn a_quota_fix_names_what_is_short_and_a_limit_that_is_enough() {
    for (requested, used, limit, held, short, needed) in [
        ("1", "4", "4", 1, "1", "5"),
        ("1", "4", "2", 3, "5", "7"),
        ("750m", "500m", "1", 1, "250m", "1250m"),
        ("5Gi", "0", "1Gi", 1, "4Gi", "5Gi"),
        ("512Mi", "1Gi", "1Gi", 1, "512Mi", "1536Mi"),
    ] {
        let message = format!(
            r#"x "a" is forbidden: exceeded quota: q, requested: r={requested}, used: r={used}, limited: r={limit}"#
        );
        let finding = Case { namespace: "shop", held, ..Case::new(Reason::QuotaExceeded, &message) }.finding();
        assert!(finding.fix[0].starts_with(&format!("quota shop/q is short of {short} r ")), "{:?}", finding.fix);
        let patch = format!(r#"'{{"spec":{{"hard":{{"r":"{needed}"}}}}}}'"#);
        assert_eq!(
            finding.member_commands,
            [format!("kubectl --namespace=shop patch resourcequota q --type=merge -p {patch}")]
        );
    }
}

#[test]
fn a_missing_right_becomes_a_role_and_a_binding() {
    let all = "--verb=get,list,watch,create,patch,delete";
    for (message, role, binding) in [
        (
            r#"User "system:serviceaccount:a:b" cannot patch resource "deployments" in API group "apps" in the namespace "shop""#,
            format!("kubectl --namespace=shop create role N {all} --resource=deployments.apps"),
            "kubectl --namespace=shop create rolebinding N --role=N --serviceaccount=a:b",
        ),
        (
            r#"User "x; $(y)" cannot patch resource "namespaces" in API group "" in the namespace "zz""#,
            format!("kubectl create clusterrole N {all} --resource=namespaces"),
            "kubectl create clusterrolebinding N --clusterrole=N --user='x; $(y)'",
        ),
        (
            r#"serviceaccounts "tenant" is forbidden: User "u" cannot impersonate resource "serviceaccounts" in API group "" in the namespace "shop""#,
            "kubectl --namespace=shop create role N --verb=impersonate --resource=serviceaccounts --resource-name=tenant".into(),
            "kubectl --namespace=shop create rolebinding N --role=N --user=u",
        ),
        (
            r#"roles.rbac.authorization.k8s.io "r" is forbidden: user "u" (groups=["g"]) is attempting to grant RBAC permissions not currently held"#,
            "kubectl --namespace=shop create role N --verb=escalate --resource=roles.rbac.authorization.k8s.io".into(),
            "kubectl --namespace=shop create rolebinding N --role=N --user=u",
        ),
    ] {
        let commands = Case { namespace: "shop", ..Case::new(Reason::Forbidden, message) }.finding().member_commands;
        let name = commands[0].split(' ').find(|word| word.starts_with("fedsync-")).unwrap();
        assert_eq!(commands.iter().map(|command| command.replace(name, "N")).collect::<Vec<_>>(), [&role, binding]);
    }
}

#[test]
fn the_advice_on_retries_agrees_with_the_class_of_each_reason() {
    for &reason in Reason::ALL {
        let terminal = reason.class() == crate::api::Class::Terminal;
        assert_eq!(Case::new(reason, "").finding().retry.starts_with("no:"), terminal, "{reason}");
    }
}

#[test]
fn no_more_verbs_are_suggested_than_are_used() {
    let denial = |verb: &str, resource: &str| {
        format!(r#"User "u" cannot {verb} resource "{resource}" in API group "" at the cluster scope"#)
    };
    for (verb, resource, verbs) in [
        ("create", "namespaces", "create"),
        ("list", "namespaces", "get,list,watch"),
        ("list", "configmaps", "get,list,watch,create,patch,delete"),
    ] {
        let commands = Case::new(Reason::Forbidden, &denial(verb, resource)).finding().member_commands;
        assert!(commands[0].ends_with(&format!(" --verb={verbs} --resource={resource}")), "{commands:?}");
    }
    let message = format!("from[0]: cannot list Service on the host: {}", denial("list", "services"));
    let finding = Case::new(Reason::Forbidden, &message).finding();
    assert!(finding.member_commands.is_empty() && finding.host_commands[0].contains(" --verb=list,watch "));
}

#[test]
fn an_unserved_kind_is_to_be_checked_for_spelling_and_then_installed_where_it_is_missing() {
    for (message, place, other) in [
        ("the cluster does not serve Widget in version v1 or any other", "in the member", "host"),
        ("from[0]: the host does not serve Widget in version v1", "on the host", "member"),
        ("from[0]: cannot list Widget on the host: not found", "on the host", "member"),
    ] {
        let fix = Case::new(Reason::KindNotServed, message).finding().fix.concat();
        assert!(fix.starts_with("check the spelling") && fix.contains(place) && !fix.contains(other), "{fix}");
    }
}

#[test]
fn steps_make_namespaces_first_and_raise_each_quota_once() {
    let quota = |resource: &str, requested: &str| {
        format!("exceeded quota: q, requested: {resource}={requested}, used: {resource}=0, limited: {resource}=0")
    };
    let denial = |resource: &str| {
        format!(r#"User "u" cannot list resource "{resource}" in API group "" in the namespace "shop""#)
    };
    let cases = [
        (Reason::ApprovalPending, String::new()),
        (Reason::QuotaExceeded, quota("storage", "5Gi")),
        (Reason::QuotaExceeded, quota("storage", "1Gi")),
        (Reason::QuotaExceeded, quota("pods", "1")),
        (Reason::Forbidden, denial("secrets")),
        (Reason::Forbidden, denial("services")),
        (Reason::NamespaceMissing, String::new()),
    ];
    let commands = |sources: &[String]| {
        let case = |(reason, message): &(Reason, String)| {
            Case { namespace: "shop", target: "fr/web", sources, ..Case::new(*reason, message) }.finding()
        };
        Vec::from_iter(steps(&cases.each_ref().map(case), "eu", "").into_iter().map(|step| step.command))
    };
    let expected = [
        "kubectl create namespace shop",
        "fedsync rbac fr/shop/web --member eu > fedsync-rbac.yaml",
        "kubectl apply -f fedsync-rbac.yaml",
        r#"kubectl --namespace=shop patch resourcequota q --type=merge -p '{"spec":{"hard":{"pods":"1","storage":"5Gi"}}}'"#,
        "fedsync approve fr/web",
    ];
    assert_eq!(commands(&["fr/shop/web".into()]), expected);
    assert_eq!(commands(&[]).len(), 7, "without a source, each right is a role and a binding");
    let alone = Case { namespace: "shop", ..Case::new(Reason::Forbidden, &cases[4].1) };
    let first = steps([&alone.finding()], "eu", "").remove(0).command;
    assert_eq!(first, "kubectl get namespace shop || kubectl create namespace shop");
    for (reason, message) in &cases[4..] {
        let own = Case { namespace: "shop", leaves_namespace: true, ..Case::new(*reason, message) }.finding();
        assert!(steps([&own], "eu", "").iter().all(|step| !step.command.contains("create namespace")), "{own:?}");
    }
}

#[test]
fn a_tenant_is_advised_no_command_that_needs_the_fleets_credentials() {
    let messages = [
        "",
        "exceeded quota: q, requested: pods=1, used: pods=0, limited: pods=0",
        r#"cannot list Service on the host: User "u" cannot list resource "services" in API group "" at the cluster scope"#,
        r#"User "u" cannot list resource "services" in API group "" at the cluster scope"#,
        "the member is frozen, by hand",
        "the member is suspended",
        "it keeps going down",
    ];
    for (&reason, message) in Reason::ALL.iter().flat_map(|reason| messages.map(|message| (reason, message))) {
        let case = Case {
            member: "eu",
            object: "Job/x",
            namespace: "shop",
            target: "fr/web",
            audience: Audience::Tenant,
            ..Case::new(reason, message)
        };
        let advice = serde_json::json!(case.finding()).to_string();
        for command in ["kubectl", "--config", "mc/", "fedsync join", "fedsync rbac"] {
            assert!(!advice.contains(command), "{advice}");
        }
    }
    let own = Case { target: "fr/web", audience: Audience::Tenant, ..Case::new(Reason::ApprovalPending, "") };
    assert_eq!(own.finding().host_commands, ["fedsync approve fr/web"]);

    let held = "no edit asked for it; see `fedsync explain mc/eu`, and approve it with `fedsync approve-deletes eu`";
    let stray = serde_json::json!({"reason": "NotOwned", "message": "set adopt: true, or run `fedsync prune`"});
    let entry = serde_json::json!({"name": "eu", "state": "Waiting", "message": held, "problems": [stray]});
    let mut status = serde_json::from_value(serde_json::json!({"clusters": [entry]})).unwrap();
    Audience::Tenant.fit(&mut status);
    let entry = &status.clusters[0];
    assert_eq!([&*entry.message, &entry.problems()[0].message], ["no edit asked for it", "set adopt: true"]);
}

#[test]
fn nobody_is_sent_to_the_kubeconfig_of_a_member_with_an_agent() {
    let finding = |reason| Case { member: "edge", has_agent: true, ..Case::new(reason, "") }.finding();
    for &reason in Reason::ALL {
        let words = finding(reason).fix.concat() + finding(reason).retry;
        assert!(!words.contains("kubeconfig") && !words.contains("its credentials"), "{reason}: {words}");
    }
    for reason in [Reason::Unreachable, Reason::Unauthorized, Reason::CredentialsUnavailable] {
        assert!(finding(reason).fix.concat().contains("`fedsync join edge --agent "), "{reason}");
    }
    // A plain unjoin would also take the account from the host that is waiting to push.
    assert!(finding(Reason::AgentRemains).fix.concat().contains("`fedsync unjoin edge --only agent`"));
}
