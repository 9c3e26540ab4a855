//! What must be fetched for a source from outside the host.

use std::any::Any;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use url::Url;

use crate::{api::Reason, config::repository_url, model::Failure, render::TemplateObject};

/// It holds credentials, and so cannot be printed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Download {
    Chart {
        repository: Url,
        name: String,
        version: String,
        login: Login,
    },
    /// `digest` is `<algorithm>:<hex>`.
    Artifact {
        url: Url,
        digest: String,
    },
}

/// What a chart's `secretRef` gives.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Login {
    /// `user:password`, in base64.
    pub basic: Option<String>,
    /// PEM certificates, trusted for the repository's own origin.
    pub authorities: Option<Vec<u8>>,
    /// A server besides the registry that may be shown the password, in exchange for a token.
    pub token_service: Option<Url>,
}

/// A `.tar.gz` that has been fetched and checked.
#[derive(Default)]
pub struct Fetched {
    pub bytes: Vec<u8>,
    /// Each address of a chart that tenancy must allow.
    pub urls: Vec<Url>,
    /// Stands for its memory in the budget.
    pub _charge: Option<Box<dyn Any + Send + Sync>>,
}

impl Download {
    /// The `origin` label of the metrics.
    pub fn origin(&self) -> &'static str {
        if matches!(self, Self::Chart { .. }) { "chart" } else { "flux" }
    }

    /// The artifact that a Flux source's status names.
    pub(super) fn of_flux(source: &TemplateObject) -> Result<Self, Failure> {
        let (artifact, name) = (&source.status()["artifact"], source.key());
        let Some((url, digest)) = artifact["url"].as_str().zip(artifact["digest"].as_str()) else {
            let cause = flux_trouble(source)
                .unwrap_or_else(|| "see that Flux's source-controller runs; for a command, give --artifact".into());
            return Err(unavailable(format!("{name} has no artifact with a digest yet; {cause}")));
        };
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| unavailable(format!("the artifact of {name} has no http:// or https:// URL")))?;
        Ok(Self::Artifact { url, digest: digest.into() })
    }
}

/// Why a Flux source is not Ready.
pub(super) fn flux_trouble(source: &TemplateObject) -> Option<String> {
    let mut conditions = source.status()["conditions"].as_array()?.iter();
    let ready = conditions.find(|condition| condition["type"] == "Ready" && condition["status"] == "False")?;
    Some(format!("Flux reports {}", ready["reason"].as_str().unwrap_or("that it is not Ready")))
}

impl Login {
    pub(super) fn read(secret: &TemplateObject, repository: &Url) -> Result<Self, Failure> {
        let object = secret.object()?;
        let text = |key| data(&object, key).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        // `echo` and editors end a file with a line break.
        let line = |key| text(key).map(|text| text.trim_end_matches(['\r', '\n']).to_owned());
        let plain = line("username").zip(line("password")).map(|(user, password)| basic(&user, &password));
        let basic =
            plain.or_else(|| docker_login(&serde_json::from_str(&text(".dockerconfigjson")?).ok()?, repository));
        let token_service = line("tokenService").map(|url| repository_url(&url)).transpose();
        let token_service =
            token_service.map_err(|why| unavailable(format!("{}: tokenService {why}", secret.key())))?;
        let authorities = data(&object, "ca.crt");
        if basic.is_none() && authorities.is_none() {
            let keys = "username and password, a .dockerconfigjson for this host, or ca.crt";
            return Err(unavailable(format!("{} needs the keys {keys}", secret.key())));
        }
        Ok(Self { basic, authorities, token_service })
    }
}

fn docker_login(config: &Value, repository: &Url) -> Option<String> {
    let is_own =
        |name: &str| name.rsplit("://").next().and_then(|rest| rest.split('/').next()) == Some(repository.authority());
    let (_, entry) = config["auths"].as_object()?.iter().find(|(name, _)| is_own(name))?;
    let plain =
        entry["username"].as_str().zip(entry["password"].as_str()).map(|(user, password)| basic(user, password));
    plain.or_else(|| entry["auth"].as_str().map(Into::into))
}

fn basic(user: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{password}"))
}

/// The value of one key of a ConfigMap or a Secret. A file may give a Secret's as `stringData`.
pub fn data(object: &Value, key: &str) -> Option<Vec<u8>> {
    let (plain, encoded) = if object["kind"] == "Secret" { ("stringData", "data") } else { ("data", "binaryData") };
    let decoded = || BASE64_STANDARD.decode(object[encoded][key].as_str()?.replace(['\r', '\n'], "")).ok();
    object[plain][key].as_str().map(Into::into).or_else(decoded)
}

pub fn unavailable(message: impl AsRef<str>) -> Failure {
    Failure::new(Reason::ContentUnavailable, message)
}
