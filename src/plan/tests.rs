//! The rules that need no coordinator. Orders and status are tested through it, in `host`.

use serde_json::{Value, json};

use super::*;
use crate::{
    api::{ClusterChoice, Reason},
    config::{Tenancy, TenancyRule},
    model::Cluster,
    protocol::Admission,
    source::Cleanup,
};

fn choice(value: Value) -> ClusterChoice {
    serde_json::from_value(value).unwrap()
}

/// Lets `shop` reach every cluster, as `tenant`.
fn tenancy() -> Tenancy {
    let rule = TenancyRule {
        allow_hotfix: false,
        namespaces: vec!["shop".into()],
        choice: ClusterChoice::default(),
        allow_adopt: false,
        charts: Vec::new(),
    };
    Tenancy { service_account_name: Some("tenant".into()), rules: Some(vec![rule]) }
}

#[test]
fn a_verdict_names_the_first_thing_that_leaves_a_cluster_out() {
    let cluster = Cluster { name: "eu".into(), labels: [("tier".into(), "prod".into())].into() };
    let tier = |tier: &str| json!({"clusterSelector": {"matchLabels": {"tier": tier}}});
    let (all, tenancy) = (json!({"clusterSelector": {}}), tenancy());
    for (placement, narrowed, namespace, drained, verdict) in [
        (tier("prod"), None, "shop", false, Verdict::Chosen),
        (json!({"clusters": []}), None, "shop", false, Verdict::NotNamed),
        (json!({"clusters": ["us"], "clusterSelector": {}}), None, "shop", true, Verdict::NotNamed),
        (tier("dev"), Some(all.clone()), "shop", false, Verdict::NotSelected),
        (all.clone(), Some(tier("dev")), "shop", false, Verdict::NarrowedOut),
        (all.clone(), None, "other", true, Verdict::Denied),
        (all.clone(), None, "", false, Verdict::Chosen),
        (json!({"clusters": ["eu"]}), None, "shop", true, Verdict::Drained),
    ] {
        let (placement, narrowed) = (choice(placement), narrowed.map(choice));
        let chooser =
            Chooser { placement: &placement, narrowed: narrowed.as_ref(), namespace, tenancy: Some(&tenancy) };
        assert_eq!(chooser.verdict(&cluster, drained), verdict, "{chooser:?}");
    }
}

#[test]
fn a_source_is_impersonated_only_within_its_namespace() {
    let tenancy = tenancy();
    for (namespace, account, account_namespace, expected) in [
        ("shop", "", "", Ok(Some("shop:tenant"))),
        ("shop", "ci", "shop", Ok(Some("shop:ci"))),
        ("shop", "ci", "kube-system", Err(Reason::NotAllowed)),
        ("shop", "kube-system:admin", "", Err(Reason::Invalid)),
        ("", "", "", Ok(None)),
        ("", "ci", "tools", Ok(Some("tools:ci"))),
        ("", "ci", "", Err(Reason::Invalid)),
    ] {
        let cleanup =
            Cleanup::read(&json!({"serviceAccountName": account, "serviceAccountNamespace": account_namespace}));
        let found = identity(namespace, &cleanup, Some(&tenancy)).map_err(|failure| failure.reason);
        assert_eq!(found, expected.map(|user| user.map(|user| format!("system:serviceaccount:{user}").into())));
    }
}

#[test]
fn a_cluster_goes_to_its_holder_and_else_to_the_first_in_the_file() {
    let word = |admission: &Admission| match admission {
        Admission::Pending => "pending",
        Admission::Granted { .. } => "granted",
        Admission::Duplicate { .. } => "duplicate",
    };
    // For each of two members: the UID found, the UID held, and whether it is awaited.
    for (first, second, expected) in [
        (("x", "", false), ("y", "", false), ["granted", "granted"]),
        (("x", "", false), ("x", "", false), ["granted", "duplicate"]),
        (("x", "", false), ("x", "x", false), ["duplicate", "granted"]),
        (("x", "", false), ("", "x", false), ["duplicate", "pending"]),
        (("x", "y", false), ("y", "x", false), ["granted", "granted"]),
        (("", "", true), ("x", "", false), ["pending", "pending"]),
        (("", "", true), ("x", "x", false), ["pending", "granted"]),
        (("", "", false), ("x", "", false), ["pending", "granted"]),
    ] {
        let claims = [("a", first), ("b", second)].map(|(name, (found, held, awaited))| ClusterClaim {
            name,
            found,
            held,
            awaited,
        });
        assert_eq!(admit(&claims).iter().map(word).collect::<Vec<_>>(), expected, "{claims:?}");
    }
}
