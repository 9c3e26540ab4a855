//! The config file's `inventories`: where clusters are listed that register by themselves.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Error,
    common::{check_name, labels, name, path, selector, tuning},
    field::{Field, Section},
};
use crate::{
    api::{LabelSelector, Labels, check_label, marks},
    model::{Tuning, is_dns_label},
};

const INVENTORY_LIMIT: usize = 32;
/// Each takes a watch or two.
const NAMESPACE_LIMIT: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub struct InventoryConfig {
    pub name: String,
    pub kind: InventoryType,
    /// Sorted. Empty stands for fedsync's own.
    pub namespaces: Vec<String>,
    pub selector: LabelSelector,
    /// Already joined to the config file's directory.
    pub providers_file: Option<PathBuf>,
    pub name_prefix: String,
    pub labels: Labels,
    /// The only labels that are taken from an entry.
    pub label_keys: Option<BTreeSet<String>>,
    pub tuning: Tuning,
    pub allow_exec: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InventoryType {
    Secrets,
    ClusterApi,
    ArgoCd,
    ClusterProfiles,
}

impl InventoryType {
    const ALL: [Self; 4] = [Self::Secrets, Self::ClusterApi, Self::ArgoCd, Self::ClusterProfiles];

    /// In the config file.
    pub fn key(self) -> &'static str {
        match self {
            Self::Secrets => "secrets",
            Self::ClusterApi => "clusterAPI",
            Self::ArgoCd => "argoCD",
            Self::ClusterProfiles => "clusterProfiles",
        }
    }

    /// The API group and the kind of its entries.
    pub fn entry_kind(self) -> (&'static str, &'static str) {
        match self {
            Self::Secrets | Self::ArgoCd => ("", "Secret"),
            Self::ClusterApi => ("cluster.x-k8s.io", "Cluster"),
            Self::ClusterProfiles => ("multicluster.x-k8s.io", "ClusterProfile"),
        }
    }
}

impl InventoryConfig {
    /// One that has only its type.
    pub fn plain(kind: InventoryType, tuning: &Tuning) -> Self {
        Self {
            name: kind.key().into(),
            kind,
            namespaces: Vec::new(),
            selector: LabelSelector::default(),
            providers_file: None,
            name_prefix: String::new(),
            labels: Labels::new(),
            label_keys: None,
            tuning: tuning.clone(),
            allow_exec: false,
        }
    }
}

pub fn inventories(list: &Field, shared: &Tuning, directory: &Path) -> Result<Vec<Arc<InventoryConfig>>, Error> {
    if list.is_null() {
        return Err(list.error("no inventories are listed; to have none, write `inventories: []`"));
    }
    let (items, mut all) = (list.items()?, Vec::<Arc<InventoryConfig>>::new());
    if items.len() > INVENTORY_LIMIT {
        return Err(list.error(format!("{} inventories are more than the limit of {INVENTORY_LIMIT}", items.len())));
    }
    for item in &items {
        let inventory = inventory(item, shared, directory)?;
        if let Some(earlier) = all.iter().find(|earlier| earlier.name.eq_ignore_ascii_case(&inventory.name)) {
            return Err(item.error(format!("an earlier inventory is also called {:?}; give one a name", earlier.name)));
        }
        all.push(inventory.into());
    }
    Ok(all)
}

fn inventory(item: &Field, shared: &Tuning, directory: &Path) -> Result<InventoryConfig, Error> {
    const SETTINGS: [&str; 8] = ["name", "namePrefix", "labels", "labelKeys", "qps", "burst", "retry", "allowExec"];
    let entry = item.section(&[&InventoryType::ALL.map(InventoryType::key)[..], &SETTINGS].concat())?;
    let given: Vec<_> = InventoryType::ALL.into_iter().filter_map(|it| Some((it, entry.given(it.key())?))).collect();
    let [(kind, field)] = given[..] else {
        return Err(item.error("give exactly one of secrets, clusterAPI, argoCD and clusterProfiles"));
    };
    let keys = ["namespaces", "selector", "providersFile"];
    let place = field.section(if kind == InventoryType::ClusterProfiles { &keys } else { &keys[..2] })?;
    let own_name = |field: &Field| if field.text()? == kind.key() { Ok(kind.key().into()) } else { name(field, 63) };
    Ok(InventoryConfig {
        name: entry.optional("name", own_name)?.unwrap_or_else(|| kind.key().into()),
        kind,
        namespaces: namespaces(&place, kind)?,
        selector: place.given("selector").map(selector).transpose()?.unwrap_or_default(),
        providers_file: place.optional("providersFile", |field| path(field, directory, "providers"))?,
        name_prefix: entry.optional("namePrefix", name_prefix)?.unwrap_or_default(),
        labels: entry.optional("labels", own_labels)?.unwrap_or_default(),
        label_keys: entry.given("labelKeys").map(|keys| keys.list(label_key)).transpose()?.map(BTreeSet::from_iter),
        tuning: tuning(&entry, shared)?,
        allow_exec: entry.flag("allowExec")?,
    })
}

/// Whoever may write there chooses what is a member, so there is no way to say "all".
fn namespaces(place: &Section, kind: InventoryType) -> Result<Vec<String>, Error> {
    if kind == InventoryType::Secrets && place.given("namespaces").is_none() {
        return Ok(Vec::new());
    }
    let namespace = |field: &Field| match field.text()? {
        text if is_dns_label(text) => Ok(text.to_owned()),
        text => Err(field.error(format!("{text:?} is not a namespace's name; an inventory takes no wildcard"))),
    };
    let list = place.required("namespaces")?;
    let names = BTreeSet::from_iter(list.list(namespace)?);
    match names.len() {
        0 => Err(list.error("name at least one namespace")),
        1..=NAMESPACE_LIMIT => Ok(names.into_iter().collect()),
        count => Err(list.error(format!("{count} namespaces are more than the limit of {NAMESPACE_LIMIT}"))),
    }
}

fn name_prefix(field: &Field) -> Result<String, Error> {
    let text = field.text()?;
    let rule = "use at most 62 lower-case letters, digits, '-' or '.', starting with a letter or digit";
    check_name(&format!("{text}x"), 63).map_err(|_| field.error(format!("{text:?} cannot start a name: {rule}")))?;
    Ok(text.into())
}

fn own_labels(field: &Field) -> Result<Labels, Error> {
    let labels = labels(field)?;
    if labels.contains_key(marks::CLUSTER) {
        return Err(field.error(format!("{} is always the cluster's name", marks::CLUSTER)));
    }
    Ok(labels)
}

fn label_key(field: &Field) -> Result<String, Error> {
    let key = field.text()?;
    check_label(key, "").map_err(|message| field.error(message))?;
    Ok(key.into())
}
