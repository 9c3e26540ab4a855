//! Fetches one archive, and checks it.

use super::{
    archive::{self, ARCHIVE_LIMIT},
    digest, oci, repository,
    session::Session,
};
use crate::{
    config::ChartPrefix,
    model::Failure,
    runtime::Offload,
    source::{Download, Fetched, Login},
};

/// Sources share a download only if all of this is equal, so none gets a chart by another's credentials or leave.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FetchRequest {
    pub download: Download,
    /// Where a chart may come from.
    allowed: Vec<ChartPrefix>,
}

impl FetchRequest {
    /// `allowed` binds only a chart.
    pub fn new(download: Download, allowed: Vec<ChartPrefix>) -> Self {
        let is_chart = matches!(download, Download::Chart { .. });
        Self { download, allowed: if is_chart { allowed } else { vec![ChartPrefix::Any] } }
    }
}

pub async fn fetch(FetchRequest { download, allowed }: &FetchRequest, offload: &Offload) -> Result<Fetched, Failure> {
    let (Download::Chart { repository: url, .. } | Download::Artifact { url, .. }) = download;
    let server = format!("{}://{}", url.scheme(), url.authority());
    let _turn = offload.download_turn(server.clone()).await;
    let ((reply, digest), by, urls) = match download {
        Download::Chart { name, version, login, .. } => {
            let (mut session, chart) =
                (Session::new(url.clone(), login, allowed, offload.budget()), (&**name, &**version));
            match url.scheme() {
                "oci" => (oci::fetch(&mut session, chart).await?, "the manifest", session.visited),
                _ => (repository::fetch(&mut session, chart, offload).await?, "the index", session.visited),
            }
        }
        // Only Flux writes the status that names it, and its digest vouches for it.
        Download::Artifact { digest, .. } => {
            let login = Login::default();
            let mut session = Session::new(url.clone(), &login, allowed, offload.budget());
            let reply = session.get(url, "*/*", ARCHIVE_LIMIT).await?.checked("an artifact", &login)?;
            ((reply, Some(digest.clone())), "the Flux source", Vec::new())
        }
    };
    let check = move || {
        let mut bytes = reply.body;
        digest.iter().try_for_each(|digest| digest::check(&bytes, digest, by))?;
        archive::check(&bytes)?;
        bytes.shrink_to_fit();
        Ok(Fetched { bytes, urls, _charge: Some(Box::new(reply.charges)) })
    };
    offload.run(&server, 0, check).await
}
