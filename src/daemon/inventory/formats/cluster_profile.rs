//! `ClusterProfile`, in v1alpha1 and v1alpha2. It says where a cluster is; the providers file says what to run for it.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    config::{EnvPolicy, Provider},
    daemon::inventory::object::{Content, CredentialSource, Object, kubeconfig_in, kubeconfig_of},
    model::Meta,
};

pub const PROFILE: &str = "x-k8s.io/cluster-profile";
const CONSUMER: &str = "x-k8s.io/cluster-inventory-consumer";
const ARGS: &str = "clusterprofiles.multicluster.x-k8s.io/exec/additional-args";
const ENVS: &str = "clusterprofiles.multicluster.x-k8s.io/exec/additional-envs";

pub fn read(profile: &Value) -> Object {
    let items = |field: &str| profile["status"][field].as_array().into_iter().flatten();
    let is_false = |name: &str| items("conditions").any(|it| it["type"] == name && it["status"] == "False");
    // Of two with one name the first counts, and `credentialProviders` is the old name.
    let providers = items("accessProviders").chain(items("credentialProviders"));
    let providers = providers.filter_map(|it| Some((it["name"].as_str()?.into(), it["cluster"].clone())));
    let waits =
        [("Joined", "it has not joined its manager"), ("ControlPlaneHealthy", "its control plane is not healthy")];
    Object {
        unready: waits.into_iter().find(|(condition, _)| is_false(condition)).map(|(_, why)| why),
        ..Object::new(profile, profile.name(), CredentialSource::Providers(providers.collect()))
    }
}

/// The convention that came before providers. Its users spell the key in two ways.
pub fn read_secret(secret: &Value) -> Option<Object> {
    let key =
        if secret["data"]["Config"].is_null() && !secret["data"]["config"].is_null() { "config" } else { "Config" };
    let profile = secret.label(PROFILE).filter(|_| secret.label(CONSUMER).is_none_or(|it| it == "fedsync"))?;
    Some(Object::new(secret, profile, kubeconfig_in(secret, key)))
}

/// A kubeconfig that runs the first provider in the file which the profile offers too.
pub fn kubeconfig(offered: &[(String, Value)], providers: &[Provider]) -> Content {
    let shared = providers.iter().find_map(|it| Some((it, &offered.iter().find(|(name, _)| *name == it.name)?.1)));
    let Some((provider, cluster)) = shared else {
        let names: Vec<_> = offered.iter().map(|(name, _)| name).collect();
        return Err(format!("the providers file has none of its access providers, which are {names:?}"));
    };
    let (mut args, mut env) = (provider.args.clone(), provider.env.clone());
    if provider.takes_args {
        args.extend(extension::<Vec<String>>(cluster, ARGS, "a list")?);
    }
    if provider.env_policy != EnvPolicy::Ignore {
        let asked = extension::<BTreeMap<String, String>>(cluster, ENVS, "a map")?.into_iter();
        env.extend(
            asked.filter(|(name, _)| provider.env_policy == EnvPolicy::Replace || !provider.env.contains_key(name)),
        );
    }
    let exec = json!({
        "apiVersion": provider.api_version,
        "command": provider.command.to_string_lossy(),
        "args": args,
        "env": Value::from_iter(env.into_iter().map(|(name, value)| json!({"name": name, "value": value}))),
        "provideClusterInfo": provider.provide_cluster_info,
        "installHint": provider.install_hint,
    });
    Ok(kubeconfig_of(cluster.clone(), json!({"exec": exec})))
}

fn extension<T: DeserializeOwned + Default>(cluster: &Value, name: &str, form: &str) -> Result<T, String> {
    let found = cluster["extensions"].as_array().into_iter().flatten().find(|it| it["name"] == name);
    let read = |it: &Value| T::deserialize(&it["extension"]).map_err(|_| format!("{name} is not {form} of strings"));
    found.map_or_else(|| Ok(T::default()), read)
}
