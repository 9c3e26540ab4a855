//! The objects and sources that cases are made of.

use fedsync_e2e::*;

pub const POLICY: &str = "fedsync.io/deletion-policy";
/// The kinds that cases write in members.
pub const KINDS: [&str; 4] = ["ConfigMap", "Deployment", "PersistentVolumeClaim", "Service"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    ConfigMap,
    ImmutableConfigMap,
    Deployment,
    /// It holds data, and a new version of it changes an immutable field.
    Claim,
    /// With its node port, which only one Service can have.
    Service(u16),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The member refuses it.
    Invalid,
    MisspeltKind,
}

#[derive(Debug, Clone)]
pub struct Object {
    pub name: String,
    pub shape: Shape,
    pub version: u32,
    pub policy: Option<&'static str>,
    pub recreate: bool,
    pub fault: Option<Fault>,
}

#[derive(Debug, Clone)]
pub struct Spec {
    pub name: String,
    pub cluster_scoped: bool,
    pub objects: Vec<Object>,
    /// Everything but `resources`.
    pub settings: Value,
}

impl Object {
    pub fn kind(&self) -> &'static str {
        match self.shape {
            Shape::ConfigMap | Shape::ImmutableConfigMap => "ConfigMap",
            Shape::Deployment => "Deployment",
            Shape::Claim => "PersistentVolumeClaim",
            Shape::Service(_) => "Service",
        }
    }

    pub fn manifest(&self, namespace: &str) -> Value {
        let (name, version) = (&self.name, format!("v{}", self.version));
        let core = |spec| json!({"apiVersion": "v1", "kind": self.kind(), "metadata": {"name": name}, "spec": spec});
        let mut manifest = match self.shape {
            Shape::ConfigMap => config_map(name, &version),
            Shape::ImmutableConfigMap => merged(config_map(name, &version), json!({"immutable": true})),
            Shape::Deployment => deployment(name, &format!("web:{version}"), 1),
            Shape::Claim => core(json!({
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": version,
                "resources": {"requests": {"storage": "1Gi"}},
            })),
            Shape::Service(port) => core(
                json!({"type": "NodePort", "selector": {"app": version}, "ports": [{"port": 80, "nodePort": port}]}),
            ),
        };
        manifest["metadata"]["namespace"] = json!(namespace);
        if let Some(policy) = self.policy {
            manifest["metadata"]["annotations"][POLICY] = json!(policy);
        }
        if self.recreate {
            manifest["metadata"]["annotations"]["fedsync.io/on-immutable"] = json!("Recreate");
        }
        match self.fault {
            Some(Fault::Invalid) => manifest["metadata"]["labels"] = json!({"team": "not a label value"}),
            Some(Fault::MisspeltKind) => manifest["kind"] = json!(format!("{}s", self.kind())),
            None => {}
        }
        manifest
    }
}

impl Spec {
    pub fn manifest(&self, namespace: &str) -> Value {
        let (kind, metadata) = match self.cluster_scoped {
            true => ("ClusterFederatedResource", json!({"name": format!("{namespace}-{}", self.name)})),
            false => ("FederatedResource", json!({"name": self.name, "namespace": namespace})),
        };
        let resources: Vec<Value> = self.objects.iter().map(|object| object.manifest(namespace)).collect();
        let spec = merged(self.settings.clone(), json!({"resources": resources}));
        json!({"apiVersion": "fedsync.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
    }

    /// As `fedsync.io/owner` names it.
    pub fn owner(&self, namespace: &str) -> String {
        match self.cluster_scoped {
            true => format!("ClusterFederatedResource/{namespace}-{}", self.name),
            false => format!("FederatedResource/{namespace}/{}", self.name),
        }
    }

    /// A definition that writes the same objects, and its one instance. `extra` is written if the instance says so.
    pub fn as_definition(&self, namespace: &str, extra: &Object, with_extra: bool) -> [Value; 2] {
        let group = format!("{namespace}.example.com");
        let resource = |object: &Object| json!({"id": object.name, "template": object.manifest(namespace)});
        let optional = merged(resource(extra), json!({"includeWhen": ["${schema.spec.extra}"]}));
        let resources: Vec<Value> = self.objects.iter().map(resource).chain([optional]).collect();
        // The test's client finds a kind by its name alone.
        let kind = format!("App{}", namespace.replace('-', ""));
        let definition = json!({
            "apiVersion": "fedsync.io/v1alpha1",
            "kind": "FederatedDefinition",
            "metadata": {"name": namespace},
            "spec": {
                "schema": {"apiVersion": "v1", "kind": kind, "group": group, "spec": {"extra": "boolean"}},
                "resources": resources,
                "federation": self.settings,
            },
        });
        let instance = json!({
            "apiVersion": format!("{group}/v1"),
            "kind": kind,
            "metadata": {"name": self.name, "namespace": namespace},
            "spec": {"extra": with_extra},
        });
        [definition, instance]
    }
}

/// A host object that `from` finds while it has this label.
pub fn template(name: &str, namespace: &str, value: &str, label: &str) -> Value {
    merged(config_map(name, value), json!({"metadata": {"namespace": namespace, "labels": {"template": label}}}))
}
