//! One object of an inventory, as the member that it would be.

use std::sync::{Arc, OnceLock};

use super::{
    formats::{cluster_profile, missing_secret},
    object::{CredentialSource, Leaving, Object},
};
use crate::{
    api::{Labels, MemberOrigin, Reason, RefusedEntry, marks},
    config::{ClusterConfig, Credentials, InventoryConfig, InventoryType, ListedKubeconfig, check_name},
    daemon::{credentials::check_listed, in_use::Providers},
    model::{Cluster, Failure, Scope, printable},
};

pub struct InventoryEntry {
    pub origin: Arc<MemberOrigin>,
    pub object: Arc<Object>,
    /// The Secret beside it, by name.
    pub secret: Option<(String, Arc<Object>)>,
    /// The error says what is wrong with its name.
    pub member: Result<Arc<ClusterConfig>, String>,
    /// Why its cluster is not to be used yet.
    unready: Option<&'static str>,
    /// What is wrong with its kubeconfig. Only one that is not a member yet is asked.
    fault: OnceLock<Option<String>>,
}

/// Why an entry is not a member.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Objection {
    InvalidName,
    NameTaken,
    CredentialsUnavailable,
    TooManyMembers,
    Provisioning,
    Leaving,
}

impl InventoryEntry {
    pub fn new(
        inventory: &InventoryConfig,
        providers: Option<&Providers>,
        origin: Arc<MemberOrigin>,
        object: Arc<Object>,
        secret: Option<(String, Arc<Object>)>,
    ) -> Self {
        let name = format!("{}{}", inventory.name_prefix, object.cluster);
        let member = check_name(&object.cluster, 63).and_then(|()| check_name(&name, 63)).map(|()| {
            let credentials = match kubeconfig(inventory, providers, &origin, &object, secret.as_ref()) {
                Ok(kubeconfig) => Credentials::Listed(kubeconfig.into()),
                Err(why) => missing(Reason::CredentialsUnavailable, why),
            };
            Arc::new(ClusterConfig {
                cluster: Arc::new(Cluster { labels: labels(inventory, &object.labels, &name), name }),
                credentials,
                tuning: inventory.tuning.clone(),
                suspend: object.paused,
                drain: false,
                origin: Some(origin.clone()),
            })
        });
        let offers_none = matches!(&object.access, CredentialSource::Providers(offered) if offered.is_empty());
        let unready = object.unready.or(providers.filter(|_| offers_none).map(|_| "it has no access provider yet"));
        Self { origin, object, secret, member, unready, fault: OnceLock::new() }
    }

    /// The name that it would have.
    pub fn name(&self) -> Option<&str> {
        self.member.as_ref().ok().map(|member| member.cluster.name.as_str())
    }

    /// The member, unless something about the entry alone keeps it from becoming one.
    pub fn admissible(&self) -> Result<&Arc<ClusterConfig>, RefusedEntry> {
        match (self.object.leaving, &self.member, self.unready) {
            (Some(Leaving::Deleted), ..) => Err(self.refused(Objection::Leaving, "its cluster is being deleted")),
            (Some(Leaving::Unjoined), ..) => {
                Err(self.refused(Objection::Leaving, "`fedsync unjoin` has begun; run it again, or join again"))
            }
            (_, Err(why), _) => Err(self.refused(Objection::InvalidName, why)),
            (_, _, Some(why)) => Err(self.refused(Objection::Provisioning, why)),
            (_, Ok(member), _) => match self.fault.get_or_init(|| fault(&member.credentials)) {
                Some(why) => Err(self.refused(Objection::CredentialsUnavailable, why)),
                None => Ok(member),
            },
        }
    }

    pub fn refused(&self, objection: Objection, message: &str) -> RefusedEntry {
        RefusedEntry {
            waiting: matches!(objection, Objection::Provisioning | Objection::Leaving),
            object: self.origin.to_string(),
            member: self.name().unwrap_or_default().into(),
            reason: format!("{objection:?}"),
            message: printable(message),
        }
    }
}

/// Credentials that give the member this outage.
pub fn missing(reason: Reason, why: impl AsRef<str>) -> Credentials {
    Credentials::Missing(Failure::scoped(reason, Scope::Cluster, why).into())
}

fn fault(credentials: &Credentials) -> Option<String> {
    match credentials {
        Credentials::Listed(kubeconfig) => check_listed(kubeconfig).err(),
        Credentials::Missing(failure) => Some(failure.message.to_string()),
        _ => None,
    }
}

fn labels(inventory: &InventoryConfig, own: &Labels, name: &str) -> Labels {
    let is_taken = |key: &String| {
        !key.starts_with("fedsync.io/") && inventory.label_keys.as_ref().is_none_or(|keys| keys.contains(key))
    };
    let taken = own.iter().filter(|(key, _)| is_taken(key)).chain(&inventory.labels);
    taken.map(|(key, value)| (key.clone(), value.clone())).chain([(marks::CLUSTER.into(), name.into())]).collect()
}

fn kubeconfig(
    inventory: &InventoryConfig,
    providers: Option<&Providers>,
    origin: &MemberOrigin,
    object: &Object,
    secret: Option<&(String, Arc<Object>)>,
) -> Result<ListedKubeconfig, String> {
    let listed = |name, content| ListedKubeconfig { name, content, allow_exec: inventory.allow_exec, secret: None };
    match (&object.access, providers, secret.map(|(name, secret)| (name, &secret.access))) {
        (CredentialSource::Kubeconfig(content), ..) => {
            let is_ours = inventory.kind == InventoryType::Secrets;
            let secret = is_ours.then(|| (origin.namespace.clone(), origin.name.clone()));
            Ok(ListedKubeconfig { secret, ..listed(origin.to_string(), content.clone()?) })
        }
        // The program is the file's own.
        (CredentialSource::Providers(offered), Some(providers), _) => {
            let content = cluster_profile::kubeconfig(offered, providers.as_ref()?)?;
            Ok(ListedKubeconfig { allow_exec: true, ..listed(origin.to_string(), content) })
        }
        (_, _, Some((name, CredentialSource::Kubeconfig(content)))) => {
            Ok(listed(format!("Secret {}/{name}", origin.namespace), content.clone()?))
        }
        _ => Err(missing_secret(inventory.kind, &origin.namespace, &origin.name)),
    }
}
