//! `fedsync join`: gives fedsync an identity in a member, and its credentials to the host.
//!
//! In the member it only creates what is missing, so rights that someone has narrowed stay narrow.

use std::{
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::shared::{
    credentials::{ConfigEntry, OWN_NAMESPACE, secret_text},
    host::{self, Host, HostFlags, find},
    terminal::{Format, note},
};
use crate::{
    config::input::documents,
    daemon::credentials::{HostAccess, Terminal, self_contained},
    model::{Meta, Resource, is_path_segment, kind_of},
    runtime::{Client, Request},
    view::text::some_of,
};

/// The same objects that people apply by hand.
const MANIFESTS: [&str; 3] = [
    include_str!("../../config/member/account.yaml"),
    include_str!("../../config/member/observer.yaml"),
    include_str!("../../config/member/writer.yaml"),
];
const NAMESPACE_CREATOR: &str = include_str!("../../config/member/optional/create-namespaces.yaml");
const MEMBER_NAMESPACE: &str = "fedsync-member";
const WRITER: &str = "fedsync-writer";
const TOKEN: &str = "fedsync-token";
/// On the host's Secret: the UID of `kube-system` in the cluster that it was made for.
const JOINED_CLUSTER: &str = "fedsync.io/joined-cluster";
/// How long the member may take to issue the token, and to honour it.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
#[command(after_help = "\
It needs an administrator's rights in the member. The Secret goes into the host's namespace
fedsync-system unless -n says otherwise. The config entry is printed on standard output.

Examples:
  fedsync join eu-1 --member-context eu-admin --label region=eu
  fedsync join dev --member-context kind-dev --server https://dev-control-plane:6443
  fedsync join eu-1 --member-context eu-admin --cluster-role cluster-admin   # any kind")]
pub struct Args {
    /// The member's name in fedsync
    name: String,
    /// The member's context in the kubeconfig
    #[arg(long, value_name = "NAME", required_unless_present = "member_kubeconfig")]
    member_context: Option<String>,
    /// The member's kubeconfig [default: the host's]
    #[arg(long, value_name = "FILE")]
    member_kubeconfig: Option<PathBuf>,
    /// The namespace of the ServiceAccount in the member
    #[arg(long, value_name = "NAME", default_value = MEMBER_NAMESPACE, value_parser = host::namespace)]
    member_namespace: String,
    /// A label for the config entry; may be repeated
    #[arg(short, long = "label", value_name = "KEY=VALUE", value_parser = label, value_delimiter = ',')]
    labels: Vec<(String, String)>,
    /// Bind this existing ClusterRole in place of fedsync-writer, which covers common workloads
    #[arg(long, value_name = "NAME")]
    cluster_role: Option<String>,
    /// Also let fedsync create namespaces, for sources with `createNamespace`
    #[arg(long)]
    create_namespaces: bool,
    /// The member's address as fedsync will reach it [default: the kubeconfig's]
    #[arg(long, value_name = "URL", value_parser = server)]
    server: Option<String>,
    /// Replace a Secret on the host that was not made for this cluster
    #[arg(long)]
    overwrite: bool,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("use KEY=VALUE")
}

fn server(text: &str) -> Result<String, &'static str> {
    let is_https = text.parse::<http::Uri>().is_ok_and(|url| url.scheme_str() == Some("https"));
    if is_https { Ok(text.into()) } else { Err("use a URL such as https://eu-1.example.com:6443") }
}

pub async fn run(args: Args, flags: HostFlags) -> Result<ExitCode> {
    let namespace = flags.namespace.as_deref().unwrap_or(OWN_NAMESPACE);
    let entry = ConfigEntry::new(&args.name, namespace, args.labels.iter().cloned().collect())?;
    let host = flags.connect().await?;
    let path = args.member_kubeconfig.as_deref().or(flags.kubeconfig.as_deref());
    let admin = HostAccess::connect(path, args.member_context.as_deref(), Terminal::attached()).await;
    let admin = admin.map_err(|error| anyhow!("cannot load the member's credentials: {error}"))?.client;
    let mut cluster = cluster_fields(&*admin.config().context("the member has no address")?)?;

    let kube_system = admin.json(Request::get(Resource::namespaces().object("", "kube-system"))).await;
    let uid = kube_system.context("cannot read the member")?.uid().to_owned();
    check_host(&host, &entry, &uid, args.overwrite).await?;
    if let Some(role) = &args.cluster_role {
        let roles = resource_of(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}));
        let exists = is_path_segment(role) && find(&admin, roles.object("", role)).await?.is_some();
        ensure!(exists, "the member has no ClusterRole {role:?}");
    }
    for object in objects(&args)? {
        create(&admin, &object).await?;
    }
    let token = token(&admin, &args.member_namespace).await?;
    check_access(&entry.kubeconfig(&cluster, &token), &args.member_namespace).await?;

    if args.cluster_role.is_none() && !args.create_namespaces {
        note("member: for sources with `createNamespace`, join again with --create-namespaces");
    }

    match &args.server {
        Some(server) => {
            cluster["server"] = json!(server);
            note(format!("member: checked through the kubeconfig's address, not through {server}"));
        }
        None if is_loopback(&cluster["server"]) => {
            note("warning: the member's address is a loopback one, which a pod cannot reach; --server gives another");
        }
        None => {}
    }
    store(&host, &entry, &entry.kubeconfig(&cluster, &token), &uid).await?;
    note("Add this to `clusters` in fedsync's config file (the chart's `config.clusters`):");
    Format::Yaml.print(&[entry])?;
    Ok(ExitCode::SUCCESS)
}

/// Everything that can be refused on the host is refused before the member is touched.
async fn check_host(host: &Host, entry: &ConfigEntry, uid: &str, overwrite: bool) -> Result<()> {
    let (namespace, name) = (&entry.secret_ref.namespace, &entry.secret_ref.name);
    // Who may write Secrets in a namespace need not be allowed to read the namespace itself.
    let is_missing = matches!(find(&host.client, Resource::namespaces().object("", namespace)).await, Ok(None));
    ensure!(!is_missing, "the host has no namespace {namespace}; give the one that fedsync runs in with -n");
    let secrets = Resource::secrets();
    let secret = find(&host.client, secrets.object(namespace, name)).await;
    let secret = secret.map_err(|refusal| host.refused(&secrets, refusal))?;
    ensure!(
        overwrite || secret.is_none_or(|secret| secret.annotation(JOINED_CLUSTER) == Some(uid)),
        "the host's Secret {namespace}/{name} was not made for this cluster; --overwrite replaces it"
    );
    // Members may be joined before fedsync is installed.
    let members = host.members().await.ok().flatten().unwrap_or_default();
    match members.iter().find(|member| member.status.uid == uid && member.is_registered()) {
        Some(same) if same.name != entry.name => bail!("this cluster is already the member {}", same.name),
        _ => Ok(()),
    }
}

fn objects(args: &Args) -> Result<Vec<Value>> {
    let namespace = &args.member_namespace;
    let mut objects = Vec::new();
    for text in MANIFESTS.into_iter().chain(args.create_namespaces.then_some(NAMESPACE_CREATOR)) {
        objects.extend(documents(text.as_bytes(), "config/member")?.into_iter().map(|document| document.value));
    }
    objects.retain(|object| args.cluster_role.is_none() || object["kind"] != "ClusterRole" || object.name() != WRITER);
    for object in &mut objects {
        match object["kind"].as_str() {
            Some("Namespace") => object["metadata"]["name"] = json!(namespace),
            Some("ClusterRole") => {}
            Some("ClusterRoleBinding") => {
                let mut name = object.name().to_owned();
                if let Some(role) = args.cluster_role.as_ref().filter(|_| name == WRITER) {
                    object["roleRef"]["name"] = json!(role);
                    name = format!("fedsync-{role}");
                }
                // Each account has its own bindings, so two hosts can share a member.
                if namespace != MEMBER_NAMESPACE {
                    name += &format!("-{namespace}");
                }
                object["metadata"]["name"] = json!(name);
                object["subjects"][0]["namespace"] = json!(namespace);
            }
            _ => object["metadata"]["namespace"] = json!(namespace),
        }
    }
    Ok(objects)
}

/// Right for the few kinds in [`MANIFESTS`].
fn resource_of(object: &Value) -> Resource {
    let kind = kind_of(object);
    let plural = format!("{}s", kind.kind.to_lowercase());
    Resource::new(&kind.group, "v1", &kind.kind, &plural, !object.namespace().is_empty())
}

async fn create(admin: &Client, object: &Value) -> Result<()> {
    let resource = resource_of(object);
    let name = format!("{}/{}", resource.kind.kind, object.name());
    let failed = || format!("cannot create {name} in the member");
    if find(admin, resource.object(object.namespace(), object.name())).await.with_context(failed)?.is_some() {
        note(format!("member: {name} exists, left as it is"));
    } else {
        admin.send(Request::post(resource.collection(object.namespace()), object)).await.with_context(failed)?;
        note(format!("member: {name} created"));
    }
    Ok(())
}

async fn token(admin: &Client, namespace: &str) -> Result<String> {
    let started = Instant::now();
    loop {
        let secret = admin.json(Request::get(Resource::secrets().object(namespace, TOKEN))).await;
        if let Some(token) = secret_text(&secret.context("cannot read the token")?, "token") {
            ensure!(
                token.chars().all(|c| c.is_ascii_graphic()),
                "the member's Secret {namespace}/{TOKEN} holds no token"
            );
            return Ok(token);
        }
        ensure!(
            started.elapsed() < PATIENCE,
            "the member has put no token into its Secret {namespace}/{TOKEN}; is its kube-controller-manager running?"
        );
        tokio::time::sleep(POLL).await;
    }
}

/// Signs in as fedsync will, and says what the account may write.
async fn check_access(kubeconfig: &Value, namespace: &str) -> Result<()> {
    let client = self_contained(kubeconfig.to_string().as_bytes()).await.map_err(|error| anyhow!(error))?;
    let review = json!({"spec": {"namespace": namespace}});
    let started = Instant::now();
    loop {
        let reply = client.json(Request::post("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", &review)).await;
        let problem = match reply.map(|reply| (writable(&reply), reply["status"]["incomplete"] == true)) {
            Ok((resources, _)) if !resources.is_empty() => {
                note(format!("member: the token works, and may write {}", some_of(resources, 20)));
                return Ok(());
            }
            Ok((_, true)) => {
                note("member: the token works; the member does not say what it may write");
                return Ok(());
            }
            // Bindings take a moment to count. Ones that someone has confined to namespaces never show here.
            Ok(_) if started.elapsed() > PATIENCE / 10 => {
                note("warning: the token works, but may write nothing across the cluster");
                return Ok(());
            }
            Ok(_) => "no rights yet".into(),
            Err(refusal) => refusal.to_string(),
        };
        ensure!(started.elapsed() < PATIENCE, "the member does not accept the new token: {problem}");
        tokio::time::sleep(POLL).await;
    }
}

fn writable(review: &Value) -> Vec<String> {
    let words = |list: &Value| {
        list.as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect::<Vec<_>>()
    };
    let rules = review["status"]["resourceRules"].as_array().into_iter().flatten();
    let writing = rules.filter(|rule| words(&rule["verbs"]).iter().any(|verb| verb == "patch" || verb == "*"));
    writing.flat_map(|rule| words(&rule["resources"])).collect()
}

async fn store(host: &Host, entry: &ConfigEntry, kubeconfig: &Value, uid: &str) -> Result<()> {
    let mut secret = entry.secret(kubeconfig);
    secret["metadata"]["annotations"] = json!({JOINED_CLUSTER: uid});
    let (secrets, namespace, name) = (Resource::secrets(), secret.namespace(), secret.name());
    let stored = host.client.send(Request::apply(secrets.object(namespace, name), &secret).metadata_only()).await;
    stored.map_err(|refusal| host.refused(&secrets, refusal))?;
    note(format!("host: Secret {namespace}/{name} holds the kubeconfig"));
    Ok(())
}

/// How to reach and trust the member, with no reference to a local file.
fn cluster_fields(config: &kube::Config) -> Result<Value> {
    let mut fields = Map::new();
    fields.insert("server".into(), config.cluster_url.to_string().trim_end_matches('/').into());
    let authority = match (&config.root_cert, &config.root_cert_file) {
        _ if config.accept_invalid_certs => None,
        (Some(certificates), _) => Some(certificates.iter().map(|der| pem(der)).collect::<String>().into_bytes()),
        (None, Some(path)) => Some(std::fs::read(path).with_context(|| path.display().to_string())?),
        (None, None) => None,
    };
    fields.extend(authority.map(|pem| ("certificate-authority-data".into(), BASE64_STANDARD.encode(pem).into())));
    fields.extend(config.tls_server_name.iter().map(|name| ("tls-server-name".into(), json!(name))));
    if let Some(proxy) = &config.proxy_url {
        note("warning: the member is reached through a proxy from here, so fedsync will use that proxy too");
        fields.insert("proxy-url".into(), proxy.to_string().into());
    }
    if config.accept_invalid_certs {
        note("warning: the kubeconfig does not verify the member's certificate, so fedsync will not either");
        fields.insert("insecure-skip-tls-verify".into(), true.into());
    }
    Ok(fields.into())
}

fn pem(der: &[u8]) -> String {
    let lines: Vec<String> = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

fn is_loopback(server: &Value) -> bool {
    let url = server.as_str().and_then(|url| url.parse::<http::Uri>().ok());
    let host = url.as_ref().and_then(http::Uri::host).unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
