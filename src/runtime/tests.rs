//! The client against a server on loopback that answers what each test says.

use axum::extract::Request as Incoming;
use futures::StreamExt;
use http::StatusCode;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::Reason,
    model::{Query, Resource},
    recovery::read_failure,
};

type Answer = (u16, String);

async fn serve(answer: impl Fn(&Incoming) -> Answer + Clone + Send + Sync + 'static) -> kube::Config {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let router = axum::Router::new().fallback(move |request: Incoming| {
        let (code, body) = answer(&request);
        async move { (StatusCode::from_u16(code).unwrap(), body) }
    });
    tokio::spawn(axum::serve(listener, router).into_future());
    kube::Config::new(url.parse().unwrap())
}

async fn client(answer: impl Fn(&str) -> Answer + Clone + Send + Sync + 'static) -> Client {
    Client::new(serve(move |request| answer(request.uri().path())).await).unwrap()
}

/// An API server with Deployments in two versions of `apps`.
fn api_server(path: &str) -> Answer {
    let document = match path {
        "/apis" => json!({"kind": "APIGroupList", "groups": [{"name": "apps"}]}),
        "/apis/apps" => json!({
            "kind": "APIGroup", "versions": [{"version": "v1"}, {"version": "v2"}], "preferredVersion": {"version": "v2"},
        }),
        "/apis/apps/v1" | "/apis/apps/v2" => json!({"kind": "APIResourceList", "resources": [
            {"name": "deployments", "kind": "Deployment", "namespaced": true},
            {"name": "deployments/scale", "kind": "Scale", "namespaced": true},
        ]}),
        _ => return (404, "404 page not found\n".into()),
    };
    (200, document.to_string())
}

fn gateway_answers() -> impl Iterator<Item = Answer> {
    let bodies = [
        "",
        "404 page not found\n",
        "<html><h1>Not Found</h1></html>",
        r#"{"message": "no Route matched"}"#,
        r#"{"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "reason": "NotFound", "code": 404}"#,
        r#"{"items": [], "groups": [], "versions": [], "resources": []}"#,
    ];
    [404, 200].into_iter().flat_map(move |code| bodies.map(|body| (code, body.to_owned())))
}

fn deployments() -> Resource {
    Resource::new("apps", "v1", "Deployment", "deployments", true)
}

fn all_deployments() -> Query {
    Query::all(deployments().kind, "v1", "")
}

#[tokio::test]
async fn the_servers_own_documents_say_what_it_serves() {
    let client = client(api_server).await;
    let preferred = Resource { version: "v2".into(), ..deployments() };
    assert_eq!(client.discover("apps").await.unwrap(), [preferred, deployments()]);
    assert_eq!(client.discover("example.com").await.unwrap(), []);
}

#[tokio::test]
async fn no_answer_of_a_gateway_reads_as_empty() {
    for answer in gateway_answers() {
        let given = answer.clone();
        let client = client(move |_| given.clone()).await;
        for group in ["", "apps"] {
            let refusal = client.discover(group).await.expect_err(&format!("{answer:?}"));
            assert_eq!(read_failure(&refusal, &deployments(), "").reason, Reason::Unreachable, "{answer:?}");
        }
        assert!(client.list(&deployments(), &all_deployments()).await.is_err(), "{answer:?}");
        let events: Vec<Event> = client.watch(&Watch::all(deployments()), None).take(3).collect().await;
        assert!(matches!(events[..], [Event::Listing, Event::Failed(_)]), "{answer:?}: {events:?}");
    }
}

#[tokio::test]
async fn a_404_for_what_the_server_lists_is_a_failure() {
    for hidden in ["/apis/apps", "/apis/apps/v1"] {
        let client = client(move |path| api_server(if path == hidden { "" } else { path })).await;
        let failure = read_failure(&client.discover("apps").await.unwrap_err(), &deployments(), "");
        assert_eq!(failure.reason, Reason::ServerError);
        assert_eq!(*failure.message, format!("the API server lists {hidden}, but it answers 404"));
    }
}

#[tokio::test]
async fn an_accounts_impersonation_replaces_the_kubeconfigs() {
    let mut config = serve(|request| {
        let headers = request.headers().iter().filter(|(name, _)| name.as_str().starts_with("impersonate-"));
        let mut lines: Vec<_> = headers.map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())).collect();
        lines.sort();
        (200, Value::from(lines).to_string())
    })
    .await;
    config.auth_info.impersonate = Some("admin".into());
    config.auth_info.impersonate_uid = Some("1".into());
    config.auth_info.impersonate_groups = Some(vec!["system:masters".into()]);
    config.auth_info.impersonate_user_extra = Some([("scopes".into(), vec!["all".into()])].into());
    let client = Client::new(config).unwrap();
    for _ in 0..2 {
        let sent = async |account: Option<&str>| {
            client.json(Request::get("/").impersonate(account.map(Into::into))).await.unwrap()
        };
        assert_eq!(sent(Some("tenant")).await, json!(["impersonate-user: tenant"]));
        let own = [
            "impersonate-extra-scopes: all",
            "impersonate-group: system:masters",
            "impersonate-uid: 1",
            "impersonate-user: admin",
        ];
        assert_eq!(sent(None).await, json!(own));
        client.reconnect();
    }
}

#[tokio::test]
async fn a_deep_object_loses_only_its_depth_and_spoils_no_list() {
    let plain = json!({"metadata": {"name": "b"}, "spec": [-1, 2, 0.5, true, null, "]}\"[{\\", {}]});
    let deep = format!(r#"{{"deep":{}{},"metadata":{{"name":"a"}}}}"#, "[".repeat(9000), "]".repeat(9000));
    let page = format!(r#"{{"kind":"DeploymentList","metadata":{{"resourceVersion":"1"}},"items":[{deep},{plain}]}}"#);
    let client = client(move |_| (200, page.clone())).await;

    let listed = client.list(&deployments(), &all_deployments()).await.unwrap();
    assert_eq!(listed[0]["metadata"]["name"], "a");
    assert_eq!(listed[0]["deep"].to_string(), format!("{}null{}", "[".repeat(119), "]".repeat(119)));
    assert_eq!(listed[1]["spec"], plain["spec"]);
    let events: Vec<Event> = client.watch(&Watch::all(deployments()), None).take(3).collect().await;
    assert!(matches!(&events[1..], [Event::Listed(a), Event::Listed(b)] if [a, b] == [&listed[0], &listed[1]]));
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_can_list_but_not_watch_is_restarted_ever_more_slowly() {
    let server = tower::service_fn(async |request: http::Request<kube::client::Body>| {
        let (code, body) = match request.uri().query().is_some_and(|query| query.contains("watch=true")) {
            true => (403, json!({"kind": "Status", "code": 403})),
            false => (200, json!({"kind": "List", "metadata": {"resourceVersion": "1"}, "items": []})),
        };
        http::Response::builder().status(code).body(kube::client::Body::from(body.to_string().into_bytes()))
    });
    let client = Client::in_process(kube::Client::new(server, "default"));
    let (told, failures) = std::sync::mpsc::channel();
    let events = follow(client, Watch::all(deployments()), move |_, count| told.send((count, clock::now())).unwrap());
    assert_eq!(events.take(3 * 7).filter(|event| std::future::ready(matches!(event, Event::Synced))).count().await, 7);

    let (counts, times): (Vec<_>, Vec<_>) = failures.try_iter().unzip();
    assert_eq!(counts, [1, 2, 3, 4, 5, 6, 7]);
    for (pair, full) in times.windows(2).zip([200, 400, 800, 1600, 3000, 3000]) {
        let wait = (pair[1] - pair[0]).as_millis();
        assert!((full * 4 / 5..=full + 1).contains(&wait), "{wait} against {full}");
    }
}
