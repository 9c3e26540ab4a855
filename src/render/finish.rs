//! The last step of a render: makes an object safe to apply, whatever overrides did to it, and hashes it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use super::{
    Body, Coming,
    clean::{remove_ca_bundles, remove_server_fields},
    failed, generated,
    json::{pack, remove, set, text},
    keep::{SET_ONCE, without_kept},
    limits::check_object,
    traits::{Provenance, Traits},
};
use crate::{
    api::marks,
    model::{Extent, Failure, Hash, ObjectKey, REPLICAS, fingerprint, split_api_version},
};

pub(super) fn finish(
    key: ObjectKey,
    mut object: Value,
    mut keep: Vec<String>,
    provenance: Option<&Provenance>,
    warnings: &mut Vec<String>,
) -> Result<Body, Failure> {
    remove_server_fields(&mut object);
    check_marks(&mut object)?;
    choice(&object, marks::DELETION_POLICY, &["Delete", "Orphan"])?;
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flat_map(Map::keys);
    let unknown =
        annotations.filter(|key| key.starts_with("fedsync.io/") && !marks::ANNOTATIONS.contains(&key.as_str()));
    warnings.extend(unknown.map(|key| format!("the annotation {key} means nothing to fedsync; check its spelling")));
    let recreate = choice(&object, marks::ON_IMMUTABLE, &["Recreate"])?;
    let mut traits = Traits::read(&key, &object, provenance, warnings)?;
    if let Some(provenance) = provenance {
        let random = generated::locate(&provenance.generated, &object);
        traits.draw = (!random.is_empty()).then_some(provenance.draw);
        keep.extend(random);
    }

    // Whatever we own of a field that the member fills in, we would fight over.
    remove_ca_bundles(&mut object, |bundle| bundle.is_null() || bundle == "");
    let kind = key.kind();
    let sensitive = kind.is("", "Secret") || provenance.is_some_and(|provenance| provenance.is_secret);
    if kind.is("", "Secret") {
        encode_string_data(&mut object)?;
        for pointer in keep.iter_mut().filter(|pointer| pointer.trim_start_matches(SET_ONCE).starts_with("/stringData"))
        {
            *pointer = pointer.replacen("/stringData", "/data", 1);
        }
    } else if kind.is("rbac.authorization.k8s.io", "ClusterRole") && object["aggregationRule"].is_object() {
        remove(&mut object, "", &["rules"]);
    } else if kind.is("batch", "Job")
        && remove(&mut object, "/spec", &["ttlSecondsAfterFinished"])
        && traits.hook.is_none()
    {
        warnings.push("ttlSecondsAfterFinished is left out, or the finished Job would vanish and be run again".into());
    }

    let extent = check_object(Extent::of(&object))?;
    let json = pack(&object);
    let hash = if keep.is_empty() { Hash::of_bytes(&json) } else { Hash::of_json(&without_kept(&object, &keep)) };
    Ok(Body {
        version: split_api_version(text(&object["apiVersion"])).1.into(),
        replicas: object["spec"]["replicas"].as_i64().filter(|_| !keep.iter().any(|pointer| keeps_replicas(pointer))),
        // Many charts and bundles bring the same CRDs.
        is_shareable: provenance.is_some() && kind.is_crd(),
        key,
        create_only_hash: if keep.is_empty() { 0 } else { fingerprint(&json) },
        tree: extent.tree.try_into().unwrap_or(u32::MAX),
        is_shared: false,
        json,
        hash,
        depth: 0,
        keep,
        read: false,
        sensitive,
        recreate,
        split: false,
        is_template: false,
        has_health_rule: false,
        fails_health_rule: false,
        coming: Coming::Same,
        traits: (traits != Traits::default()).then(|| traits.into()),
    })
}

pub(super) fn keeps_replicas(pointer: &str) -> bool {
    matches!(pointer.trim_start_matches(SET_ONCE), REPLICAS | "/spec")
}

/// fedsync's marks are added to these maps, so they must be maps.
fn check_marks(object: &mut Value) -> Result<(), Failure> {
    for field in ["labels", "annotations"] {
        match &object["metadata"][field] {
            Value::Object(_) => {}
            Value::Null => drop(remove(object, "/metadata", &[field])),
            _ => return Err(failed(format!("metadata.{field} must be a map"))),
        }
    }
    Ok(())
}

/// Whether the annotation is set. A misspelt value must not silently mean the default.
fn choice(object: &Value, annotation: &str, allowed: &[&str]) -> Result<bool, Failure> {
    match object["metadata"]["annotations"].get(annotation) {
        Some(value) if !allowed.contains(&text(value)) => {
            Err(failed(format!("annotation {annotation} must be {}", allowed.join(" or "))))
        }
        value => Ok(value.is_some()),
    }
}

/// A server records no owner for what `stringData` writes, so dropped keys would stay and drift would not show.
fn encode_string_data(secret: &mut Value) -> Result<(), Failure> {
    let mut take = |field| match secret.as_object_mut().and_then(|secret| secret.remove(field)) {
        Some(Value::Object(map)) => Ok(map),
        Some(Value::Null) | None => Ok(Map::new()),
        Some(_) => Err(failed(format!("{field} must be a map"))),
    };
    let mut data = take("data")?;
    for (key, value) in take("stringData")? {
        let plain = match &value {
            Value::String(plain) => plain,
            Value::Null => "",
            _ => return Err(failed(format!("stringData.{key} must be a string; put it in quotes"))),
        };
        data.insert(key, BASE64_STANDARD.encode(plain).into());
    }
    if !data.is_empty() {
        set(secret, "", "data", data);
    }
    Ok(())
}
