//! The keys of the config file, their defaults and their limits.

use std::{collections::HashMap, path::Path, sync::Arc, time::Duration};

use jiff::tz::TimeZone;

use super::{
    ChartPrefix, ClusterConfig, Config, Credentials, Error, Freeze, KUBECONFIG_KEY, MetricsDetail, Schedule,
    StatusDetail, Tenancy, TenancyRule,
    common::{labels, name, path, retry, selector, tuning},
    field::{Field, Section},
    inventory::inventories,
    providers::provider,
    yaml::{self, FILE_LIMIT},
};
use crate::{
    api::{ClusterChoice, agent, marks},
    model::{Cluster, Retry, Tuning, is_dns_label, parse_size, time_zone},
};

const CLUSTER_LIMIT: usize = 1000;
const FREEZE_LIMIT: usize = 100;

const DEFAULTS: Tuning = Tuning {
    qps: 200.0,
    burst: 400,
    retry: Retry { initial: Duration::from_secs(1), max: Duration::from_secs(60) },
    discovery_interval: Duration::from_secs(600),
    max_deletes: 20,
};

const FILE_KEYS: &[&str] = &[
    "federation",
    "clusters",
    "inventories",
    "retry",
    "discoveryInterval",
    "safety",
    "tenancy",
    "freezes",
    "memoryBudget",
    "statusDetail",
    "metricsDetail",
];

/// Reads the content of the config file at `path`.
pub fn parse(bytes: &[u8], path: &Path) -> Result<Config, Error> {
    read(bytes, path, |root, directory| config(root, directory, Form::File))
}

/// Like [`parse`], and also takes a file of values for fedsync's chart, which has the config under `config`.
pub fn parse_file_or_values(bytes: &[u8], path: &Path) -> Result<Config, Error> {
    read(bytes, path, |root, directory| {
        let entries = root.entries()?;
        let Some((_, inner)) = entries.iter().find(|(key, _)| *key == "config") else {
            return config(root, directory, Form::File);
        };
        match entries.iter().find(|(key, _)| FILE_KEYS.contains(key)) {
            Some((_, stray)) => Err(stray.error("in the chart's values, this belongs under config")),
            None => {
                let given = entries.iter().find(|(key, list)| *key == "providers" && !list.is_null());
                let providers = given.map(|(_, list)| list.list(|field| provider(field, directory))).transpose()?;
                let file = providers.filter(|all| !all.is_empty()).map(|all| (directory.join("providers.json"), all));
                Ok(Config { providers_of_chart: file, ..config(inner, directory, Form::Values)? })
            }
        }
    })
}

#[derive(PartialEq)]
enum Form {
    File,
    /// Helm lays them over the chart's own, which have `clusters: []`.
    Values,
}

fn read(bytes: &[u8], path: &Path, take: fn(&Field, &Path) -> Result<Config, Error>) -> Result<Config, Error> {
    yaml::read(bytes, FILE_LIMIT)
        .and_then(|documents| match &documents[..] {
            [] => Err(Error::whole("the file is empty; to register no cluster, write `clusters: []`")),
            [document] => take(&Field::root(document), path.parent().unwrap_or(Path::new(""))),
            [_, second, ..] => Err(Error::at(second.line, "a second document starts here; the config is only one")),
        })
        .map_err(|error| error.in_file(&path.to_string_lossy()))
}

fn config(root: &Field, directory: &Path, form: Form) -> Result<Config, Error> {
    let file = root.section(FILE_KEYS)?;
    let status_detail = [("Full", StatusDetail::Full), ("Troubled", StatusDetail::Troubled)];
    let metrics_detail = [("Full", MetricsDetail::Full), ("Active", MetricsDetail::Active)];
    let message = "no clusters are listed; to register none, write `clusters: []`";
    let has_inventories = file.get("inventories").is_some();
    match file.given("clusters") {
        Some(list) if list.is_null() => return Err(list.error(message)),
        None if form == Form::File && !has_inventories => {
            return Err(Error { key: "clusters".into(), ..root.error(message) });
        }
        _ => {}
    }
    let federation = file.optional("federation", |field| name(field, 63))?;
    let tuning = shared_tuning(&file)?;
    Ok(Config {
        federation: federation.unwrap_or_else(|| "default".into()),
        clusters: file.optional("clusters", |list| clusters(list, &tuning, directory))?.unwrap_or_default(),
        inventories: file.given("inventories").map_or(Ok(Vec::new()), |list| inventories(list, &tuning, directory))?,
        providers_of_chart: None,
        tuning: tuning.clone(),
        tenancy: file.optional("tenancy", tenancy)?,
        freezes: file.optional("freezes", freezes)?.unwrap_or_default(),
        memory_budget: file.optional("memoryBudget", memory_budget)?,
        status_detail: file.optional("statusDetail", |field| field.choice(&status_detail))?.unwrap_or_default(),
        metrics_detail: file.optional("metricsDetail", |field| field.choice(&metrics_detail))?.unwrap_or_default(),
    })
}

fn memory_budget(field: &Field) -> Result<usize, Error> {
    let text = field.text()?;
    let error = || field.error(format!("expected a size from 16Mi to 1Ti, such as 256Mi, found {text:?}"));
    parse_size(text.trim()).filter(|bytes| (16 << 20..=1 << 40).contains(bytes)).ok_or_else(error)
}

fn shared_tuning(file: &Section) -> Result<Tuning, Error> {
    let interval = file.optional("discoveryInterval", |field| field.duration(Duration::from_secs(1)))?;
    let max_deletes = file.optional("safety", |field| {
        field.section(&["maxDeletes"])?.optional("maxDeletes", |field| field.integer(0..=1_000_000_000))
    })?;
    Ok(Tuning {
        retry: retry(file, DEFAULTS.retry)?,
        discovery_interval: interval.unwrap_or(DEFAULTS.discovery_interval),
        max_deletes: max_deletes.flatten().map_or(DEFAULTS.max_deletes, |count| count as usize),
        ..DEFAULTS
    })
}

fn clusters(list: &Field, shared: &Tuning, directory: &Path) -> Result<Vec<ClusterConfig>, Error> {
    const KEYS: &[&str] = &[
        "name",
        "kubeconfig",
        "secretRef",
        "inCluster",
        "agent",
        "context",
        "allowExec",
        "labels",
        "qps",
        "burst",
        "retry",
        "suspend",
        "drain",
    ];
    let items = list.items()?;
    if items.len() > CLUSTER_LIMIT {
        return Err(list.error(format!("{} clusters are more than the limit of {CLUSTER_LIMIT}", items.len())));
    }
    let mut lines = HashMap::new();
    let mut clusters = Vec::new();
    for item in &items {
        let entry = item.section(KEYS)?;
        let name_field = entry.required("name")?;
        let name = name(name_field, 63)?;
        if let Some(first) = lines.insert(name.clone(), name_field.line) {
            return Err(name_field.error(format!("duplicate name {name:?}, first used on line {first}")));
        }
        clusters.push(ClusterConfig {
            cluster: Arc::new(cluster(&entry, name)?),
            credentials: credentials(item, &entry, directory)?,
            tuning: tuning(&entry, shared)?,
            suspend: entry.flag("suspend")?,
            drain: entry.flag("drain")?,
            origin: None,
        });
    }
    Ok(clusters)
}

fn cluster(entry: &Section, name: String) -> Result<Cluster, Error> {
    let mut labels = entry.optional("labels", labels)?.unwrap_or_default();
    if labels.insert(marks::CLUSTER.into(), name.clone()).is_some_and(|written| written != name) {
        return Err(entry.required("labels")?.error(format!("{} is always the cluster's name", marks::CLUSTER)));
    }
    Ok(Cluster { name, labels })
}

fn credentials(item: &Field, entry: &Section, directory: &Path) -> Result<Credentials, Error> {
    let context = entry.optional("context", Field::text)?.filter(|name| !name.is_empty()).map(str::to_owned);
    let allow_exec = entry.flag("allowExec")?;
    if entry.flag("agent")? {
        let name = entry.required("name")?;
        agent::check_name(name.text()?).map_err(|why| name.error(why))?;
        let flags =
            [("inCluster", entry.flag("inCluster")?), ("allowExec", allow_exec), ("context", context.is_some())];
        let mut given = ["kubeconfig", "secretRef"].map(|key| (key, entry.get(key).is_some())).into_iter().chain(flags);
        return match given.find(|(_, is_given)| *is_given) {
            Some((key, _)) => Err(entry.required(key)?.error("`agent: true` takes the place of credentials; drop one")),
            None => Ok(Credentials::Agent),
        };
    }
    match (entry.get("kubeconfig"), entry.get("secretRef"), entry.flag("inCluster")?) {
        (None, None, false) => Err(item.error("give one of kubeconfig, secretRef, `inCluster: true` or `agent: true`")),
        (None, Some(field), false) => {
            let secret = field.section(&["name", "namespace", "key"])?;
            Ok(Credentials::Secret {
                namespace: secret.optional("namespace", |field| name(field, 63))?,
                name: name(secret.required("name")?, 253)?,
                key: secret.optional("key", secret_key)?.unwrap_or_else(|| KUBECONFIG_KEY.into()),
                context,
                allow_exec,
            })
        }
        (Some(_), None, false) | (None, None, true) if allow_exec => Err(entry
            .required("allowExec")?
            .error("applies only to secretRef; a kubeconfig file may always run plugins")),
        (Some(field), None, false) => {
            Ok(Credentials::Kubeconfig { path: path(field, directory, "kubeconfig")?, context })
        }
        (None, None, true) if context.is_some() => Err(entry.required("context")?.error("inCluster has no contexts")),
        (None, None, true) => Ok(Credentials::InCluster),
        _ => Err(item.error("give only one of kubeconfig, secretRef and `inCluster: true`")),
    }
}

fn secret_key(field: &Field) -> Result<String, Error> {
    let key = field.text()?;
    if key.is_empty() || key.len() > 253 || !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        return Err(field.error("expected a key of the Secret: letters, digits, '-', '_' or '.'"));
    }
    Ok(key.into())
}

fn tenancy(field: &Field) -> Result<Tenancy, Error> {
    let section = field.section(&["serviceAccountName", "rules"])?;
    Ok(Tenancy {
        service_account_name: section.optional("serviceAccountName", |field| name(field, 253))?,
        rules: section.given("rules").map(|rules| rules.list(rule)).transpose()?,
    })
}

fn rule(field: &Field) -> Result<TenancyRule, Error> {
    let section =
        field.section(&["namespaces", "clusters", "clusterSelector", "allowAdopt", "allowHotfix", "charts"])?;
    Ok(TenancyRule {
        namespaces: section.required("namespaces")?.list(namespace_pattern)?,
        choice: cluster_choice(&section)?,
        allow_adopt: section.flag("allowAdopt")?,
        allow_hotfix: section.flag("allowHotfix")?,
        charts: section.optional("charts", |list| list.list(chart_prefix))?.unwrap_or_default(),
    })
}

fn cluster_choice(section: &Section) -> Result<ClusterChoice, Error> {
    Ok(ClusterChoice {
        clusters: section.given("clusters").map(|names| names.list(|field| name(field, 63))).transpose()?,
        cluster_selector: section.given("clusterSelector").map(selector).transpose()?,
    })
}

fn freezes(list: &Field) -> Result<Vec<Freeze>, Error> {
    let (items, mut freezes) = (list.items()?, Vec::<Freeze>::new());
    if items.len() > FREEZE_LIMIT {
        return Err(list.error(format!("{} freezes are more than the limit of {FREEZE_LIMIT}", items.len())));
    }
    for item in &items {
        let entry = item.section(&["name", "clusters", "clusterSelector", "schedule", "duration", "timeZone"])?;
        let (name_field, schedule) = (entry.required("name")?, entry.required("schedule")?);
        let name = name(name_field, 63)?;
        if freezes.iter().any(|earlier| earlier.name == name) {
            return Err(name_field.error(format!("an earlier freeze is also called {name:?}")));
        }
        freezes.push(Freeze {
            name,
            choice: cluster_choice(&entry)?,
            schedule: Schedule::parse(schedule.text()?).map_err(|why| schedule.error(why))?,
            duration: entry.required("duration")?.duration(Duration::from_secs(1))?,
            zone: entry.given("timeZone").map_or(Ok(TimeZone::UTC), zone)?,
        });
    }
    Ok(freezes)
}

fn zone(field: &Field) -> Result<TimeZone, Error> {
    let name = field.text()?.trim();
    time_zone(name)
        .ok_or_else(|| field.error(format!("{name:?} is not a time zone; name one such as Europe/Berlin or UTC")))
}

fn chart_prefix(field: &Field) -> Result<ChartPrefix, Error> {
    ChartPrefix::parse(field.text()?).map_err(|why| field.error(why))
}

fn namespace_pattern(field: &Field) -> Result<String, Error> {
    let pattern = field.text()?;
    if !is_dns_label(&pattern.replace('*', "x")) {
        return Err(field.error(format!("{pattern:?} is not a namespace's name; the only wildcard is *")));
    }
    Ok(pattern.into())
}
