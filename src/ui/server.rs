//! Answers the requests that carry the token, and no others.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use tokio::{net::TcpListener, sync::watch};

use super::{pages::page, query::Query, scene::Scene};
use crate::model::Hash;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    // The token is in the URL.
    ("referrer-policy", "no-referrer"),
    // Neither a cache nor the Back button may bring back an old green.
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

const ASSETS: [(&str, &str, &str); 3] = [
    ("page.css", "text/css; charset=utf-8", include_str!("assets/page.css")),
    ("page.js", "text/javascript; charset=utf-8", include_str!("assets/page.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

#[derive(Clone)]
struct Site {
    /// Hashes are compared, so the time that a refusal takes tells nothing of the token.
    token: Hash,
    scenes: watch::Receiver<Arc<Scene>>,
}

/// Serves the page below `/<token>/`. A cookie would also be sent to every other port of this machine.
pub async fn serve(listener: TcpListener, token: &str, scenes: watch::Receiver<Arc<Scene>>) -> std::io::Result<()> {
    let site = Site { token: Hash::of_bytes(token.as_bytes()), scenes };
    let guarded = async |State(site): State<Site>, request: Request| {
        let mut response = answer(site, request).await;
        for (name, value) in HEADERS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    };
    axum::serve(listener, Router::new().fallback(guarded).with_state(site)).await
}

async fn answer(site: Site, request: Request) -> Response {
    let request = request.into_parts().0;
    let mut segments = request.uri.path().splitn(3, '/').skip(1);
    let Some(token) = segments.next().filter(|token| Hash::of_bytes(token.as_bytes()) == site.token) else {
        let words = "Open the URL that `fedsync ui` has printed. Each run has a new token.\n";
        return (StatusCode::FORBIDDEN, words).into_response();
    };
    if ![Method::GET, Method::HEAD].contains(&request.method) {
        return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET, HEAD")], "The page only reads.\n")
            .into_response();
    }
    let Some(view) = segments.next().filter(|view| !view.contains('/')) else {
        return Redirect::temporary(&format!("/{token}/")).into_response();
    };
    if let Some((_, kind, text)) = ASSETS.iter().find(|(name, ..)| *name == view) {
        return ([(header::CONTENT_TYPE, *kind)], *text).into_response();
    }
    let (scene, query) = (site.scenes.borrow().clone(), Query::new(view, request.uri.query().unwrap_or_default()));
    match tokio::task::spawn_blocking(move || page(&scene, &query, jiff::Timestamp::now())).await {
        Ok((is_found, html)) => unless_known(&request.headers, is_found, html),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// A view that the browser shows already is not sent again.
fn unless_known(asked: &HeaderMap, is_found: bool, html: String) -> Response {
    let tag = format!("\"{}\"", Hash::of_bytes(html.as_bytes()));
    if asked.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return (StatusCode::NOT_MODIFIED, [(header::ETAG, tag)]).into_response();
    }
    let code = if is_found { StatusCode::OK } else { StatusCode::NOT_FOUND };
    (code, [(header::ETAG, tag), (header::CONTENT_TYPE, "text/html; charset=utf-8".into())], html).into_response()
}
