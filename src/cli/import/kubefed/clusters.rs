//! Turns each KubeFedCluster into a config entry, and its token into a Secret with a kubeconfig.

use serde_json::{Value, json};

use super::{export::Export, report::Report};
use crate::{
    cli::shared::{
        credentials::{ConfigEntry, secret_text},
        files::Manifest,
    },
    model::Meta,
};

pub fn entries<'a>(export: &'a Export, namespace: &str, report: &mut Report) -> Vec<(ConfigEntry, &'a Manifest)> {
    let mut entries: Vec<(ConfigEntry, &Manifest)> = Vec::new();
    for cluster in &export.clusters {
        match ConfigEntry::new(cluster.value.name(), namespace, cluster.value.labels()) {
            Ok(entry) if entries.iter().any(|(other, _)| other.name == entry.name) => {
                report.fail(cluster, "it is given twice")
            }
            Ok(entry) => entries.push((entry, cluster)),
            Err(error) => report.fail(cluster, error),
        }
    }
    entries
}

pub fn secret(export: &Export, entry: &ConfigEntry, cluster: &Manifest, report: &mut Report) -> Option<Value> {
    let spec = &cluster.value["spec"];
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
    let name = text(&spec["secretRef"]["name"]).unwrap_or_default();
    let is_its_secret = |secret: &&Manifest| {
        let namespaces = [secret.value.namespace(), cluster.value.namespace()];
        secret.value.name() == name && (namespaces.contains(&"") || namespaces[0] == namespaces[1])
    };
    let token = export.secrets.iter().find(is_its_secret).and_then(|secret| secret_text(&secret.value, "token"));
    let (Some(token), Some(endpoint)) = (token, text(&spec["apiEndpoint"])) else {
        let why = format!("it needs spec.apiEndpoint, and the Secret {name:?} with a token; or use `fedsync join`");
        report.fail(cluster, why);
        return None;
    };
    let mut fields = json!({"server": if endpoint.contains("://") { endpoint } else { format!("https://{endpoint}") }});
    let disabled = spec["disabledTLSValidations"].as_array().map_or(&[][..], Vec::as_slice);
    if disabled.contains(&json!("*")) {
        report.warn(cluster, "its certificate is not verified, as under KubeFed");
        fields["insecure-skip-tls-verify"] = json!(true);
    } else {
        if !disabled.is_empty() {
            report.warn(cluster, "single TLS checks cannot be turned off, so its certificate is verified in full");
        }
        if let Some(authority) = text(&spec["caBundle"]) {
            fields["certificate-authority-data"] = json!(authority.split_whitespace().collect::<String>());
        }
    }
    if let Some(proxy) = text(&spec["proxyURL"]) {
        fields["proxy-url"] = json!(proxy);
    }
    Some(entry.secret(&entry.kubeconfig(&fields, token.trim())))
}
