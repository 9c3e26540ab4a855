//! Fetches a chart from an OCI registry. No client library lets its caller refuse a redirect or a token service.

use std::net::IpAddr;

use http::{StatusCode, header};
use serde_json::Value;
use url::Url;

use super::{
    archive::ARCHIVE_LIMIT,
    session::{Reply, Session},
};
use crate::{model::Failure, render::shown_url, runtime::NO_TLS, source::unavailable};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// The second is what Helm wrote before 3.7.
const LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
/// Of a manifest, or of a token's reply.
const DOCUMENT_LIMIT: usize = 4 << 20;

/// The chart's archive, and the digest that its manifest gives.
pub(super) async fn fetch(
    session: &mut Session<'_>,
    (name, version): (&str, &str),
) -> Result<(Reply, Option<String>), Failure> {
    let given = session.own.clone();
    let repository = format!("{}/{name}", given.path().trim_matches('/')).trim_start_matches('/').to_owned();
    let address = |text: String| Url::parse(&text).map_err(|_| unavailable("the registry's address is not valid"));
    session.visit(&address(format!("oci://{}/{repository}", given.authority()))?)?;
    // A tag cannot hold a plus sign.
    let tagged = format!("manifests/{}", version.replace('+', "_"));

    let mut first = Err(unavailable("the registry was not asked"));
    // As with docker, a registry on this very machine may speak plain HTTP.
    for scheme in ["https", "http"].into_iter().take(if is_loopback(&given) { 2 } else { 1 }) {
        session.own = address(format!("{scheme}://{}/v2/{repository}/", given.authority()))?;
        session.implied = vec![session.own.clone()];
        first = session.get(&address(format!("{}{tagged}", session.own))?, MANIFEST, DOCUMENT_LIMIT).await;
        if !first.as_ref().is_err_and(|failure| failure.message.ends_with(NO_TLS)) {
            break;
        }
    }
    let mut reply = first?;
    if reply.status == StatusCode::UNAUTHORIZED && reply.url.origin() == session.own.origin() {
        session.authorization = sign_in(session, &reply, &repository).await?;
        reply = session.get(&reply.url, MANIFEST, DOCUMENT_LIMIT).await?;
    }
    let reply = reply.checked("a manifest", session.login)?;
    let manifest: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let mut layers = manifest["layers"].as_array().into_iter().flatten();
    let digest = layers.find(|layer| LAYERS.iter().any(|known| layer["mediaType"] == *known));
    let digest = digest.and_then(|layer| layer["digest"].as_str());
    let digest = digest.filter(|digest| digest.chars().all(|c| c.is_ascii_alphanumeric() || c == ':'));
    let digest = digest.ok_or_else(|| unavailable(format!("{} is not a Helm chart", shown_url(&reply.url))))?;
    let archive = session.get(&address(format!("{}blobs/{digest}", session.own))?, "*/*", ARCHIVE_LIMIT).await?;
    Ok((archive.checked("a chart", session.login)?, Some(digest.into())))
}

/// The `Authorization` that answers the registry's challenge.
async fn sign_in(session: &mut Session<'_>, refusal: &Reply, repository: &str) -> Result<Option<String>, Failure> {
    let basic = session.login.basic.as_ref().map(|basic| format!("Basic {basic}"));
    let challenges = http_auth::parse_challenges(refusal.header(header::WWW_AUTHENTICATE.as_str()).unwrap_or_default());
    let Some(bearer) = challenges.into_iter().flatten().find(|it| it.scheme.eq_ignore_ascii_case("Bearer")) else {
        return Ok(basic);
    };
    let parameter = |name: &str| {
        bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
    };
    let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
    let realm = realm.filter(|realm| ["https", session.own.scheme()].contains(&realm.scheme()));
    let mut realm = realm.ok_or_else(|| unavailable("the registry names no https:// service for its tokens"))?;
    let is_own = realm.origin() == session.own.origin();
    session.implied.extend(is_own.then(|| realm.clone()));
    let service = parameter("service").map(|service| ("service", service));
    realm.query_pairs_mut().extend_pairs(service).append_pair("scope", &format!("repository:{repository}:pull"));

    let is_named = session.login.token_service.as_ref().is_some_and(|named| named.origin() == realm.origin());
    if basic.is_some() && !is_own && !is_named {
        let (origin, cure) =
            (realm.origin().ascii_serialization(), "to allow that, give it as the Secret's key tokenService");
        return Err(unavailable(format!("the registry wants the password sent to {origin}; {cure}")));
    }
    let credentials = basic.map(|basic| (realm.origin(), basic));
    let reply = session.get_as(credentials, &realm, "application/json", DOCUMENT_LIMIT).await?;
    let reply: Value = serde_json::from_slice(&reply.checked("a token", session.login)?.body).unwrap_or_default();
    let token = reply["token"].as_str().or(reply["access_token"].as_str());
    Ok(Some(format!("Bearer {}", token.ok_or_else(|| unavailable(format!("{} gives no token", shown_url(&realm))))?)))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
