//! The entries of an object's `managedFields`: who each writer is, and how to take one's claims back.

use serde_json::{Value, json};

use super::{
    path::Path,
    set::{child, is_leaf, split_off, unite},
};
use crate::api::marks::{FEDERATION, FIELD_MANAGER, OWNER};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// What fedsync applied.
    Ours,
    /// What fedsync patched, such as the marks in a handover.
    OwnPatch,
    /// It wrote the whole object back, marks and all. Its claims say nothing of who wants a field.
    Restorer,
    /// Such as `status` or `scale`.
    Subresource,
    ControlPlane,
    /// `kubectl`, under any of its names.
    Person,
    Other,
}

#[derive(Debug, Clone, Copy)]
pub struct Manager<'a> {
    pub name: &'a str,
    pub role: Role,
    pub entry: &'a Value,
}

pub struct Managers<'a> {
    object: &'a Value,
    all: Vec<Manager<'a>>,
}

impl<'a> Manager<'a> {
    fn new(entry: &'a Value) -> Self {
        let name = entry["manager"].as_str().unwrap_or_default();
        let owns_marks = ["metadata", "annotations", OWNER].into_iter().try_fold(&entry["fieldsV1"], child).is_some();
        let role = match name {
            _ if entry["subresource"].as_str().is_some_and(|it| !it.is_empty()) => Role::Subresource,
            FIELD_MANAGER if entry["operation"] == "Apply" => Role::Ours,
            FIELD_MANAGER => Role::OwnPatch,
            // The server's name for whoever wrote an object that had no entries.
            "before-first-apply" => Role::Restorer,
            _ if owns_marks => Role::Restorer,
            "kube-apiserver" | "kube-scheduler" | "kubelet" | "k3s" | "clusterrole-aggregation-controller" => {
                Role::ControlPlane
            }
            _ if name.ends_with("kube-controller-manager") || name.ends_with("cloud-controller-manager") => {
                Role::ControlPlane
            }
            _ if is_person(name) => Role::Person,
            _ => Role::Other,
        };
        Self { name, role, entry }
    }

    pub fn fields(&self) -> &'a Value {
        &self.entry["fieldsV1"]
    }

    /// Whether it claims fields that are fedsync's, so that they would stay when the manifest drops them.
    fn is_stale(&self) -> bool {
        let beyond_marks = || self.fields().as_object().is_some_and(|top| top.keys().any(|it| it != "f:metadata"));
        self.role == Role::Restorer || (self.role == Role::OwnPatch && beyond_marks())
    }
}

impl<'a> Managers<'a> {
    pub fn of(object: &'a Value) -> Self {
        let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let mut managers = Self { object, all: entries.map(Manager::new).collect() };
        // Whoever applies an export of a copy on top of it is editing it.
        if managers.ours().is_some() {
            let is_editor = |it: &&mut Manager<'_>| it.role == Role::Restorer && it.entry["operation"] == "Apply";
            managers
                .all
                .iter_mut()
                .filter(is_editor)
                .filter(|it| is_person(it.name))
                .for_each(|it| it.role = Role::Person);
        }
        managers
    }

    pub fn iter(&self) -> impl Iterator<Item = Manager<'a>> {
        self.all.iter().copied()
    }

    pub fn ours(&self) -> Option<Manager<'a>> {
        self.iter().find(|manager| manager.role == Role::Ours)
    }

    pub fn we_own(&self, path: &[&str]) -> bool {
        self.ours().is_some_and(|ours| path.iter().copied().try_fold(ours.fields(), child).is_some())
    }

    /// Whether an apply would fail to remove what the last manifest set and the next one does not.
    pub fn need_tidying(&self) -> bool {
        self.ours().is_none() || self.iter().any(|manager| manager.is_stale())
    }

    /// Whether fedsync created the object, and neither it nor a restorer has written it since.
    pub fn is_as_created(&self) -> bool {
        let metadata = &self.object["metadata"];
        let written = self.ours().and_then(|ours| ours.entry["time"].as_str());
        let is_first = written.is_some() && written <= metadata["creationTimestamp"].as_str();
        is_first && metadata["generation"].as_i64().is_none_or(|generation| generation == 1) && !self.need_tidying()
    }

    /// Whether some entry is of another API version than the object was read in.
    pub fn span_versions(&self) -> bool {
        self.iter().any(|manager| manager.entry["apiVersion"] != self.object["apiVersion"])
    }

    /// The entries without a restorer's, fedsync's own patches, and anybody's claim to what was `dropped`.
    pub fn tidied(&self, dropped: &[Path]) -> Value {
        let kept = self.iter().filter(|manager| !matches!(manager.role, Role::Restorer | Role::OwnPatch));
        let mut entries: Vec<Value> = kept.map(|manager| manager.entry.clone()).collect();
        for entry in &mut entries {
            dropped.iter().for_each(|path| drop(split_off(&mut entry["fieldsV1"], &path.0)));
        }
        entries.retain(|entry| !is_leaf(&entry["fieldsV1"]));
        // With no entry at all, the next apply would give every field to `before-first-apply`.
        if self.ours().is_none() {
            let label = json!({"f:metadata": {"f:labels": {format!("f:{FEDERATION}"): {}}}});
            entries.push(own_entry(&self.object["apiVersion"], None, label));
        }
        entries.into()
    }

    /// [`Self::tidied`] for an object that has its new content already. fedsync's claims go too if they are of another
    /// version or it `empties` what they name: a server that prunes by them may leave a null, or fail to convert the rest.
    pub fn tidied_after_patch(&self, dropped: &[Path], empties: bool) -> Value {
        let is_old = |it: &Manager<'_>| {
            it.role == Role::Ours && (empties || it.entry["apiVersion"] != self.object["apiVersion"])
        };
        Self { object: self.object, all: self.iter().filter(|it| !is_old(it)).collect() }.tidied(dropped)
    }

    /// The entries, all as of the version that the object was read in.
    ///
    /// A server converts an object to each entry's version at every write. Between versions that differ only in
    /// their schemas, that fails for a field that the older one lacks, and then so does every apply.
    pub fn in_one_version(&self) -> Value {
        let mut entries: Vec<Value> = Vec::new();
        for Manager { entry, .. } in self.iter() {
            let is_same =
                |other: &&mut Value| ["manager", "operation", "subresource"].iter().all(|it| other[it] == entry[it]);
            match entries.iter_mut().find(is_same) {
                Some(same) => unite(&mut same["fieldsV1"], entry["fieldsV1"].clone()),
                None => entries.push(entry.clone()),
            }
        }
        for entry in entries.iter_mut().filter_map(Value::as_object_mut) {
            entry.insert("apiVersion".into(), self.object["apiVersion"].clone());
        }
        entries.into()
    }
}

fn is_person(manager: &str) -> bool {
    manager == "kubectl" || manager.starts_with("kubectl-")
}

pub(super) fn own_entry(api_version: &Value, time: Option<&Value>, fields: Value) -> Value {
    json!({
        "manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": api_version, "time": time,
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    })
}
