//! Fetches a chart from a repository that has an `index.yaml`.

use std::collections::HashMap;

use serde::Deserialize;

use super::{
    archive::ARCHIVE_LIMIT,
    session::{Reply, Session},
};
use crate::{model::Failure, render::shown_url, runtime::Offload, source::unavailable, view::text::some_of};

/// The largest public indexes have about half of this.
const INDEX_LIMIT: usize = 64 << 20;

#[derive(Deserialize)]
struct Index {
    entries: HashMap<String, Option<Vec<Listed>>>,
}

#[derive(Deserialize)]
pub(super) struct Listed {
    version: Option<String>,
    urls: Option<Vec<String>>,
    pub digest: Option<String>,
}

/// The chart's archive, and the digest that the index gives for it.
pub(super) async fn fetch(
    session: &mut Session<'_>,
    (name, version): (&str, &str),
    offload: &Offload,
) -> Result<(Reply, Option<String>), Failure> {
    let mut folder = session.own.clone();
    folder.set_path(&format!("{}/", session.own.path().trim_end_matches('/')));
    let address = |path: &str| folder.join(path).map_err(|_| unavailable("the index gives a URL that is not valid"));
    session.authorization = session.login.basic.as_ref().map(|basic| format!("Basic {basic}"));
    let index = session.get(&address("index.yaml")?, "*/*", INDEX_LIMIT).await?.checked("an index", session.login)?;
    let (wanted, bytes) = ((name.to_owned(), version.to_owned()), index.body.len());
    let found =
        move || find(&index.body, &wanted.0, &wanted.1).map_err(|why| format!("{} {why}", shown_url(&index.url)));
    let listed = offload.run(folder.as_str(), bytes, found).await.map_err(unavailable)?;

    let url = address(listed.urls.iter().flatten().next().map_or("", String::as_str))?;
    if url == folder || !matches!(url.scheme(), "http" | "https") {
        let cure = "if the chart has moved to a registry, give that as `repository`";
        return Err(unavailable(format!("the index gives no http:// or https:// URL for {name} {version}; {cure}")));
    }
    let archive = session.get(&url, "*/*", ARCHIVE_LIMIT).await?.checked("a chart", session.login)?;
    Ok((archive, listed.digest.filter(|digest| !digest.is_empty())))
}

pub(super) fn find(index: &[u8], name: &str, version: &str) -> Result<Listed, String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_events: usize::MAX, max_nodes: usize::MAX },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
    };
    let mut index: Index =
        serde_saphyr::from_slice_with_options(index, options).map_err(|_| "is not the index of a chart repository")?;
    let mut all = index.entries.remove(name).flatten().ok_or_else(|| format!("lists no chart {name}"))?;
    let is_wanted = |listed: &Listed| {
        listed.version.as_ref().is_some_and(|it| it.trim_start_matches('v') == version.trim_start_matches('v'))
    };
    let others = || some_of(all.iter().filter_map(|listed| listed.version.as_ref()), 3);
    let place = all.iter().position(is_wanted);
    let place = place.ok_or_else(|| format!("lists no version {version} of {name}, but {}", others()))?;
    Ok(all.swap_remove(place))
}
