//! Draws manifests from the recipes in `kinds.yaml`, and installs the custom kinds among them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use fedsync_e2e::*;

pub struct Recipes {
    file: Value,
    _converter: Webhook,
}

/// The choices of one manifest. Those of a `variant` are mostly the first manifest's.
#[derive(Clone, Copy)]
pub struct Dice {
    pub seed: u64,
    pub variant: Option<u64>,
}

pub fn roll(what: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(what)
}

impl Dice {
    fn throw(self, place: &str) -> u64 {
        let variant = self.variant.filter(|variant| roll((self.seed, variant, place, "again")).is_multiple_of(3));
        roll((self.seed, variant, place))
    }

    fn draw(self, recipe: &Value, place: &str) -> Option<Value> {
        let inner = |step: &dyn std::fmt::Display| format!("{place}/{step}");
        let list =
            |items: Vec<(usize, &Value)>| items.into_iter().filter_map(|(at, it)| self.draw(it, &inner(&at))).collect();
        Some(match recipe {
            _ if recipe == "~absent" => return None,
            _ if recipe["one"].is_array() => {
                let at = self.throw(place) as usize % items(&recipe["one"]).len();
                self.draw(&recipe["one"][at], &inner(&at))?
            }
            _ if recipe["some"].is_array() => {
                let mut chosen: Vec<_> = items(&recipe["some"]).iter().enumerate().collect();
                chosen.retain(|(at, _)| !self.throw(&inner(&format!("has {at}"))).is_multiple_of(3));
                chosen.sort_by_key(|(at, _)| roll((self.throw(place), at)));
                list(chosen)
            }
            Value::Array(all) => list(all.iter().enumerate().collect()),
            Value::Object(map) => Value::Object(
                map.iter().filter_map(|(key, it)| Some((key.clone(), self.draw(it, &inner(key))?))).collect(),
            ),
            _ => recipe.clone(),
        })
    }
}

impl Recipes {
    pub fn install(member: &Api, group: &str) -> Self {
        let text = include_str!("kinds.yaml").replace("GROUP", group);
        let file = yaml_documents(&text).remove(0).to_string().replace("LONG", &"k".repeat(1100));
        let file: Value = serde_json::from_str(&file).unwrap();

        let converter = Webhook::start(convert);
        let second = |change: Value| merged(file["schema"].clone(), json!({"properties": change}));
        let more = second(json!({"more": {"type": "string", "default": "m"}}));
        let renamed = second(json!({"size": null, "capacity": {"type": "integer", "default": 1}}));
        for (kind, second) in [("Widget", None), ("Gizmo", Some(more)), ("Gadget", Some(renamed))] {
            let mut crd = crd(group, "v1", kind);
            let (first, last) = (crd["spec"]["versions"][0].take(), if second.is_some() { "v2" } else { "v1" });
            let version = |(name, spec): (&str, Value)| {
                let mut version = merged(first.clone(), json!({"name": name, "storage": name == last}));
                version["schema"]["openAPIV3Schema"]["properties"]["spec"] = spec;
                version
            };
            let specs = [("v1", file["schema"].clone())].into_iter().chain(second.map(|spec| ("v2", spec)));
            crd["spec"]["versions"] = specs.map(version).collect();
            if kind == "Gadget" {
                let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": converter.client_config()});
                crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
            }
            member.install_crd(crd);
        }
        for name in ["default", "robot"] {
            member.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}));
        }
        // An Ingress gets this class when it is created, and never later.
        let metadata = json!({"name": "usual", "annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}});
        let spec = json!({"controller": "example.com/usual"});
        member.apply(
            json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": metadata, "spec": spec}),
        );
        Self { file, _converter: converter }
    }

    pub fn count(&self) -> usize {
        items(&self.file["kinds"]).len()
    }

    pub fn draw(&self, kind: usize, name: &str, dice: Dice) -> Value {
        let mut manifest = dice.draw(&self.file["kinds"][kind], "").unwrap();
        manifest["metadata"]["name"] = name.into();
        manifest
    }
}

fn convert(request: &Value) -> Value {
    let version = &request["desiredAPIVersion"];
    let (from, to) = if text(version).ends_with("v2") { ("size", "capacity") } else { ("capacity", "size") };
    let converted = items(&request["objects"]).iter().cloned().map(|mut object| {
        if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
            spec.remove(from).map(|value| spec.insert(to.into(), value));
        }
        object["apiVersion"] = version.clone();
        object
    });
    json!({"result": {"status": "Success"}, "convertedObjects": converted.collect::<Value>()})
}
