//! Chooses the view for a URL, or says why there is none.

use jiff::Timestamp;
use maud::html;

use super::{
    definition, fleet,
    frame::frame,
    member,
    parts::{command, empty, missing},
    query::Query,
    scene::{Context, LoadState, Scene, View},
    source,
};
use crate::{model::steers, view::text::quoted};

/// Whether what the URL names exists, and the document.
pub fn page(scene: &Scene, query: &Query, now: Timestamp) -> (bool, String) {
    let view = match &scene.picture {
        LoadState::Read(overview) => of(&Context { scene, overview, query, now }),
        LoadState::Loading => {
            let next = html! { p { "A large fleet takes a few seconds. This page goes on by itself." } };
            View::new("Loading", empty("Reading the host…", next))
        }
        LoadState::Unread(why) => View::new(
            "No host",
            empty(
                "The host cannot be read",
                html! {
                    p.message { (why) }
                    p { "Check the network and the kubeconfig's context. fedsync keeps trying, and this page goes on by itself." }
                    (command("Check", &format!("kubectl get --raw /version{}", scene.host_flags)))
                },
            ),
        ),
        LoadState::Forbidden => forbidden(scene),
    };
    // As in a terminal, no name or message may reorder the text around it.
    (view.is_found, frame(scene, query, &view, now).into_string().replace(steers, " "))
}

fn of(cx: &Context) -> View {
    match cx.query.view.as_str() {
        "" => fleet::view(cx),
        "source" => source::view(cx),
        "members" => member::list(cx),
        "member" => member::view(cx),
        "definitions" => definition::list(cx),
        "definition" => definition::view(cx),
        other => missing(&format!("There is no view {other}"), "Check the address."),
    }
}

fn forbidden(scene: &Scene) -> View {
    let namespace = scene.namespace.as_deref().unwrap_or_default();
    View::new(
        "Forbidden",
        empty(
            "You may not list any source",
            html! {
                p { "Your credentials may list no kind of source in the namespace " b { (namespace) } "." }
                p { "If your sources are in another one, start the page there:" }
                (command("Run", &format!("fedsync ui -n NAMESPACE{}", scene.host_flags)))
                p { "Otherwise ask the host's administrators for the right to get, list and watch them. This page goes on as soon as you have it. To see what you may do now:" }
                (command("Run", &format!("kubectl auth can-i --list -n {}{}", quoted(namespace), scene.host_flags)))
            },
        ),
    )
}
