//! What people write: sources, a definition and the config file, as small values and as JSON.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::server::{Key, OWN_NAMESPACE};

pub type Name = &'static str;

/// The members are the servers 0 and 1.
pub const MEMBERS: usize = 2;
pub const HOST: usize = MEMBERS;
/// The names that each member has had after so many renamings.
pub const MEMBER_NAMES: [[Name; 4]; MEMBERS] = [["a", "a2", "a3", "a4"], ["b", "b2", "b3", "b4"]];
/// A `namespaceSelector` chooses among these.
pub const NAMESPACES: [Name; 3] = ["north", "south", "shop"];
/// The templates that a selector can find. The one that is asked for by name is `named`.
pub const SELECTED: [Name; 4] = ["s0", "s1", "s2", "s3"];
pub const MAX_DELETES: usize = 2;

pub const CONFIG_MAP: Name = "ConfigMap";
pub const DEPLOYMENT: Name = "Deployment";
pub const CLAIM: Name = "PersistentVolumeClaim";
pub const CLUSTER_ROLE: Name = "ClusterRole";
/// Each kind that can be mistyped, and how.
pub const TYPOS: [(Name, Name); 2] = [(CONFIG_MAP, "ConfigMapp"), (CLUSTER_ROLE, "Clusterrole")];

/// A host object that has a [`Spec`]. A source depends only on earlier ones, so there is no cycle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Id {
    /// An administrator's `ClusterFederatedResource`.
    Base,
    /// A tenant's two `FederatedResource`s.
    Web,
    Api,
    /// An instance of the definition.
    One,
    Definition,
}

impl Id {
    pub const SOURCES: [Self; 4] = [Self::Base, Self::Web, Self::Api, Self::One];
    pub const ALL: [Self; 5] = [Self::Base, Self::Web, Self::Api, Self::One, Self::Definition];

    pub fn key(self) -> Key {
        match self {
            Self::Base => Key::new("ClusterFederatedResource", "", "base"),
            Self::Web => Key::new("FederatedResource", "shop", "web"),
            Self::Api => Key::new("FederatedResource", "shop", "api"),
            Self::One => Key::new("App", "shop", "one"),
            Self::Definition => Key::new("FederatedDefinition", "", "app"),
        }
    }

    /// As `fedsync.io/owner` names it.
    pub fn owner(self) -> Name {
        match self {
            Self::Base => "ClusterFederatedResource/base",
            Self::Web => "FederatedResource/shop/web",
            Self::Api => "FederatedResource/shop/api",
            Self::One => "App.apps.fedsync.io/shop/one",
            Self::Definition => "",
        }
    }

    pub fn of_owner(owner: &str) -> Option<Self> {
        Self::SOURCES.into_iter().find(|id| id.owner() == owner)
    }
}

/// Of an instance, only `placement`, `resources` and `Suspend` count. The rest is its definition's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spec {
    pub placement: Placement,
    pub resources: Vec<Manifest>,
    pub depends_on: Option<Id>,
    pub flags: BTreeSet<Flag>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flag {
    Adopt,
    Orphan,
    Suspend,
    /// Changes the generation and nothing else.
    CreateNamespace,
    NamespaceSelector,
    NamedTemplate,
    /// An optional selector.
    SelectedTemplates,
    /// A source has an override that fails; a definition does not compile.
    Broken,
    /// The definition nests another, which makes the ConfigMap `part`.
    Nests,
    /// The definition makes the ConfigMaps `first` and `second`, and the second reads the first.
    Chained,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Placement {
    #[default]
    Everywhere,
    Names(Vec<Name>),
    /// The label with this key is `prod`.
    Label(Name),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Manifest {
    pub kind: Name,
    pub name: Name,
    /// `None` is a value that members refuse.
    pub value: Option<u32>,
    /// `fedsync.io/deletion-policy`.
    pub policy: Option<Name>,
}

pub fn value_text(value: Option<u32>) -> String {
    value.map_or("bad".into(), |value| value.to_string())
}

/// The field under which a kind has its `value`.
pub fn content_field(kind: &str) -> Name {
    if kind.starts_with(CONFIG_MAP) { "data" } else { "spec" }
}

impl Manifest {
    pub fn config_map(name: Name) -> Self {
        Self { kind: CONFIG_MAP, name, value: Some(0), policy: None }
    }

    fn json(&self, namespace: Option<Name>) -> Value {
        let is_role = self.kind.eq_ignore_ascii_case(CLUSTER_ROLE);
        let api_version = match self.kind {
            DEPLOYMENT => "apps/v1",
            _ if is_role => "rbac.authorization.k8s.io/v1",
            _ => "v1",
        };
        let mut object = json!({"apiVersion": api_version, "kind": self.kind, "metadata": {"name": self.name}});
        object[content_field(self.kind)] = json!({"value": value_text(self.value)});
        if let Some(namespace) = namespace.filter(|_| !is_role) {
            object["metadata"]["namespace"] = namespace.into();
        }
        if let Some(policy) = self.policy {
            object["metadata"]["annotations"] = json!({"fedsync.io/deletion-policy": policy});
        }
        object
    }
}

impl Placement {
    fn json(&self) -> Value {
        match self {
            Self::Everywhere => json!({"clusterSelector": {}}),
            Self::Names(names) => json!({"clusters": names}),
            Self::Label(key) => json!({"clusterSelector": {"matchLabels": {*key: "prod"}}}),
        }
    }
}

impl Spec {
    pub fn has(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    pub fn json(&self, id: Id) -> Value {
        match id {
            Id::One => self.instance(),
            Id::Definition => self.definition(),
            _ => self.plain(id),
        }
    }

    fn settings(&self) -> Value {
        let mut settings = json!({
            "placement": self.placement.json(),
            "adopt": self.has(Flag::Adopt),
            "suspend": self.has(Flag::Suspend),
            "createNamespace": self.has(Flag::CreateNamespace),
            "deletionPolicy": if self.has(Flag::Orphan) { "Orphan" } else { "Delete" },
        });
        if self.has(Flag::NamespaceSelector) {
            settings["placement"]["namespaceSelector"] = json!({"matchLabels": {"team": "yes"}});
        }
        if let Some(Key { kind, namespace: _, name }) = self.depends_on.map(Id::key) {
            settings["dependsOn"] = json!([{"kind": kind, "name": name}]);
        }
        settings
    }

    fn plain(&self, id: Id) -> Value {
        let mut spec = self.settings();
        let namespace = (id == Id::Base && !self.has(Flag::NamespaceSelector)).then_some("shop");
        spec["resources"] = self.resources.iter().map(|manifest| manifest.json(namespace)).collect();
        let named = json!({"name": "named"});
        let selected = json!({"selector": {"matchLabels": {"template": "yes"}}, "optional": true});
        let from = [(Flag::NamedTemplate, named), (Flag::SelectedTemplates, selected)];
        let complete = |(_, mut entry): (Flag, Value)| {
            (entry["apiVersion"], entry["kind"]) = ("v1".into(), CONFIG_MAP.into());
            if id == Id::Base {
                entry["namespace"] = "shop".into();
            }
            entry
        };
        spec["from"] = from.into_iter().filter(|(flag, _)| self.has(*flag)).map(complete).collect();
        if self.has(Flag::Broken) {
            spec["overrides"] = json!([{"patch": [{"op": "remove", "path": "/nothing"}]}]);
        }
        spec
    }

    fn instance(&self) -> Value {
        let entry = |manifest: &Manifest| json!({"name": manifest.name, "value": value_text(manifest.value)});
        let entries: Vec<_> = self.resources.iter().map(entry).collect();
        let mut spec = json!({"entries": entries, "federation": {"suspend": self.has(Flag::Suspend)}});
        if self.placement != Placement::Everywhere {
            spec["federation"]["placement"] = self.placement.json();
        }
        spec
    }

    fn definition(&self) -> Value {
        let plain = |name| Manifest::config_map(name).json(None);
        let mut each = plain(if self.has(Flag::Broken) { "${entyr.name}" } else { "${entry.name}" });
        each["data"]["value"] = "${entry.value}".into();
        let mut resources =
            vec![json!({"id": "entries", "forEach": [{"entry": "${schema.spec.entries}"}], "template": each})];
        let fixed = self.resources.iter().enumerate();
        resources.extend(fixed.map(|(index, it)| json!({"id": format!("fixed{index}"), "template": it.json(None)})));
        if self.has(Flag::Chained) {
            let mut second = plain("second");
            second["data"]["after"] = "${first.metadata.name}".into();
            resources.push(json!({"id": "first", "template": plain("first")}));
            resources.push(json!({"id": "second", "template": second}));
        }
        if self.has(Flag::Nests) {
            let part = json!({"apiVersion": "example.com/v1", "kind": "Part", "metadata": {"name": "part"}});
            resources.push(json!({"id": "nested", "template": part}));
        }
        let mut federation = self.settings();
        federation["unconfined"] = true.into();
        let types = json!({"Entry": {"name": "string", "value": "string"}});
        let schema = json!({"apiVersion": "v1", "kind": "App", "types": types, "spec": {"entries": "[]Entry"}});
        json!({"schema": schema, "resources": resources, "federation": federation})
    }
}

/// The spec of the definition that [`Flag::Nests`] nests. The kind of a definition cannot change.
pub fn nested_definition(mistyped: bool) -> Value {
    let kind = if mistyped { "Prat" } else { "Part" };
    json!({
        "schema": {"apiVersion": "v1", "group": "example.com", "kind": kind, "spec": {"unused": "string"}},
        "resources": [{"id": "part", "template": Manifest::config_map("part").json(None)}],
        "federation": {"placement": Placement::Everywhere.json()},
    })
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Config {
    pub members: [MemberConfig; MEMBERS],
    pub tenancy: Option<Tenancy>,
    /// `statusDetail: Troubled`.
    pub folds: bool,
    pub has_freeze: bool,
    /// The members come from an inventory.
    pub is_listed: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct MemberConfig {
    pub renamings: usize,
    /// Its label `tier` is `dev`, not `prod`.
    pub dev: bool,
    pub drain: bool,
    pub suspend: bool,
    pub has_agent: bool,
}

/// What the namespace `shop` may do.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tenancy {
    pub reaches: [bool; MEMBERS],
    pub allow_adopt: bool,
}

impl Config {
    pub fn name(&self, member: usize) -> Name {
        MEMBER_NAMES[member][self.members[member].renamings]
    }

    pub fn labels(&self, member: usize) -> Value {
        json!({"tier": if self.members[member].dev { "dev" } else { "prod" }, "site": MEMBER_NAMES[member][0]})
    }

    pub fn json(&self) -> Value {
        let entry = |(member, config): (usize, &MemberConfig)| {
            let labels = self.labels(member);
            let MemberConfig { drain, suspend, has_agent, .. } = config;
            let mut entry = json!({"name": self.name(member), "labels": labels, "drain": drain, "suspend": suspend});
            (entry["agent"], entry["kubeconfig"]) = (json!(has_agent), json!((!has_agent).then_some("-")));
            entry
        };
        let clusters: Vec<_> = self.members.iter().enumerate().map(entry).collect();
        let mut file = json!({"clusters": clusters, "safety": {"maxDeletes": MAX_DELETES}, "retry": {"max": "20s"}});
        if self.is_listed {
            file["clusters"] = json!([]);
            file["inventories"] = json!([{"argoCD": {"namespaces": [OWN_NAMESPACE]}, "labelKeys": ["tier", "site"]}]);
        }
        file["statusDetail"] = if self.folds { "Troubled" } else { "Full" }.into();
        if let Some(Tenancy { reaches, allow_adopt }) = self.tenancy {
            let rule = |member: usize| {
                let selector = json!({"matchLabels": {"site": MEMBER_NAMES[member][0]}});
                json!({"namespaces": ["shop"], "clusterSelector": selector, "allowAdopt": allow_adopt})
            };
            file["tenancy"]["rules"] = (0..MEMBERS).filter(|member| reaches[*member]).map(rule).collect();
        }
        file
    }
}
