use serde_json::{Value, json};

use super::{
    pages::page,
    query::Query,
    scene::{LoadState, Scene},
};
use crate::view::{Leader, Overview};

const SINCE: &str = "2026-01-01T00:00:00Z";

fn object(kind: &str, metadata: Value, reason: &str, mut status: Value) -> Value {
    let holds = if reason == "Ready" { "True" } else { "False" };
    status["conditions"] = json!([{"type": "Ready", "status": holds, "reason": reason, "lastTransitionTime": SINCE}]);
    json!({"apiVersion": "fedsync.io/v1alpha1", "kind": kind, "metadata": metadata, "status": status})
}

fn member(name: &str) -> Value {
    object("MemberCluster", json!({"name": name}), "Ready", json!({"labels": {"zone": &name[..2]}}))
}

/// It is over `quota` in all its members, unless that is empty.
fn source(namespace: &str, name: &str, members: &[String], quota: &str) -> Value {
    let message = format!("exceeded quota: {quota}, requested: pods=1, used: pods=4, limited: pods=4");
    let entry = |name| match quota {
        "" => json!({"name": name, "state": "Synced", "ready": true, "revision": "5f1c9a02"}),
        _ => json!({"name": name, "state": "Retrying", "reason": "QuotaExceeded", "message": message, "since": SINCE}),
    };
    let status = json!({"revision": "5f1c9a02", "version": format!("v-{name}"), "clusters": Vec::from_iter(members.iter().map(entry))});
    let metadata = json!({"name": name, "namespace": namespace, "labels": {"team": namespace}});
    object("FederatedResource", metadata, if quota.is_empty() { "Ready" } else { "QuotaExceeded" }, status)
}

fn overview(objects: impl IntoIterator<Item = Value>) -> Overview {
    let mut overview = Overview::default();
    objects.into_iter().for_each(|object| overview.insert(&object));
    overview
}

fn small() -> Overview {
    let [eu, us] = [["eu-1".to_owned()], ["us-1".to_owned()]];
    let sources =
        [source("shop", "web", &eu, "small"), source("shop", "api", &us, ""), source("bank", "vault", &us, "")];
    overview([member("eu-1"), member("us-1")].into_iter().chain(sources))
}

fn draw(overview: &Overview, url: &str) -> String {
    let scene = Scene {
        host: "host".into(),
        host_flags: String::new(),
        namespace: None,
        picture: LoadState::Read(overview.clone()),
    };
    let (view, query) = url.split_once('?').unwrap_or((url, ""));
    page(&scene, &Query::new(view, query), SINCE.parse().unwrap()).1
}

#[test]
fn each_filter_narrows_the_rows_and_none_makes_the_fleet_look_well() {
    for (query, expected) in [
        ("", "web vault api"),
        ("q=SHOP+v-a", "api"),
        ("q=quota", "web"),
        ("namespace=bank", "vault"),
        ("label=team+in+(shop)", "web api"),
        ("state=trouble", "web"),
        ("state=ready", "vault api"),
        ("members=us", "vault api"),
        ("members=zone%3Deu", "web"),
        ("reason=QuotaExceeded&scope=quota+shop/small", "web"),
        ("q=nothing", ""),
        ("label=a%3Db%3Dc", ""),
        ("state=x", ""),
        ("page=99", "web vault api"),
    ] {
        let html = draw(&small(), &format!("?{query}"));
        let rows =
            html.split("id=\"row-").skip(1).map(|row| row.split('"').next().unwrap().rsplit('/').next().unwrap());
        assert_eq!(rows.collect::<Vec<_>>().join(" "), expected, "{query}");
        assert!(html.contains("1 of 3 sources is held back"), "{query}");
        assert_eq!(html.contains("id=\"troubles\""), expected.contains("web"), "{query}");
    }
}

#[test]
fn the_headline_is_green_only_while_all_is_well_and_known() {
    let well = || overview([member("eu-1"), source("shop", "api", &["eu-1".into()], "")]);
    let with = |object: Value| {
        let mut overview = well();
        overview.insert(&object);
        overview
    };
    let other = |reason, status| with(object("MemberCluster", json!({"name": "us-1"}), reason, status));
    let inventory = |reason, refused: Value| {
        with(object("MemberInventory", json!({"name": "capi"}), reason, json!({"name": "capi", "refused": refused})))
    };
    let entry = |waiting: bool| json!({"waiting": waiting, "object": "Cluster a/b", "reason": "R", "message": "<m>"});
    assert!(draw(&inventory("Ready", json!([entry(false)])), "").contains("&lt;m&gt;"));
    let mut edited = source("shop", "api", &["eu-1".into()], "");
    edited["metadata"]["generation"] = json!(2);
    let silent = Leader::Silent { lease: "a/b".into(), since: SINCE.parse().unwrap() };
    for (overview, expected) in [
        (well(), "The one source is Ready"),
        (Overview { outage: Some("no answer".into()), ..well() }, "The present state is not known"),
        (Overview { leader: silent, ..well() }, "The present state is not known"),
        (with(edited), "1 of 1 source is not Ready yet"),
        (other("Unreachable", json!({})), "1 trouble to see to"),
        (other("Connecting", json!({})), "No answer yet from 1 member"),
        (other("Ready", json!({"strays": {"id": "1", "count": 2}})), "Some copies wait for a decision"),
        (other("Ready", json!({"configRefused": "why"})), "The config file is refused"),
        (inventory("Forbidden", json!([])), "The inventory capi is not Ready"),
        (inventory("Ready", json!([entry(false)])), "1 inventory entry refused"),
        (inventory("Ready", json!([entry(true)])), "The one source is Ready"),
    ] {
        let html = draw(&overview, "");
        let heading = html.split("id=\"heading\"").nth(1).unwrap().split("</h1>").next().unwrap();
        assert!(heading.ends_with(expected), "{heading}");
        assert_eq!(heading.contains("mark ready"), expected == "The one source is Ready", "{heading}");
    }
}

#[test]
fn a_page_with_nothing_to_show_says_what_comes_next_and_is_not_live() {
    for (picture, next) in [
        (LoadState::Loading, "goes on by itself"),
        (LoadState::Unread("no answer".into()), "kubectl get --raw /version --context c"),
        (LoadState::Forbidden, "kubectl auth can-i --list -n shop --context c"),
    ] {
        let scene =
            Scene { host: "host".into(), host_flags: " --context c".into(), namespace: Some("shop".into()), picture };
        let html = page(&scene, &Query::default(), SINCE.parse().unwrap()).1;
        assert!(html.contains(next) && !html.contains(">Live<"), "{html}");
    }
}

#[test]
fn no_name_message_or_url_becomes_markup() {
    const HOSTILE: &str = "\"'><script>\u{202e}";
    let overview = overview([member(HOSTILE), source(HOSTILE, HOSTILE, &[HOSTILE.into()], HOSTILE)]);
    let text: String = form_urlencoded::byte_serialize(HOSTILE.as_bytes()).collect();
    let urls = [
        "",
        "members",
        "member?name=X",
        "source?name=fr/X/X",
        "source?name=X",
        "?q=X&label=X&reason=X&scope=X",
        HOSTILE,
    ];
    for url in urls {
        let html = draw(&overview, &url.replace('X', &text));
        assert!(
            html.contains("&lt;script&gt;") && !html.contains("<script>") && !html.contains('\u{202e}'),
            "{url}: {html}"
        );
    }
}

#[test]
fn a_view_of_a_large_fleet_is_a_window_of_bounded_size() {
    let members: Vec<String> = (0..1000).map(|n| format!("member-{n:04}")).collect();
    let sources = (0..2000).map(|n| {
        let quota = if n % 50 == 0 { format!("quota-{n}") } else { String::new() };
        source("shop", &format!("source-{n}"), &members[..if n % 50 == 0 { 1000 } else { 2 }], &quota)
    });
    let overview = overview(members.iter().map(|name| member(name)).chain(sources));
    for url in ["", "members", "member?name=member-0000", "source?name=fr/shop/source-0"] {
        let html = draw(&overview, url);
        assert!((5_000..200_000).contains(&html.len()) && html.contains("rel=\"next\""), "{url}: {}", html.len());
    }
}

#[test]
fn a_members_agent_is_shown_with_its_version_as_text() {
    let status = json!({"agent": {"id": "1", "version": "<b>0.2"}});
    let fleet = overview([member("eu-1"), object("MemberCluster", json!({"name": "edge"}), "Unreachable", status)]);
    assert!(draw(&fleet, "members").contains("<td>&lt;b&gt;0.2</td>") && !draw(&small(), "members").contains("Agent"));
    let own = draw(&fleet, "member?name=edge");
    assert!(own.contains("agent &lt;b&gt;0.2") && own.contains("fedsync join edge --agent"), "{own}");
}
