//! Edits of JSON that never panic, whatever shape a user gave it.

use bytes::Bytes;
use serde_json::Value;

use crate::model::canonical;

/// Canonical JSON, in an allocation of just its size.
pub(super) fn pack(value: &Value) -> Bytes {
    canonical(value).into_boxed_slice().into()
}

/// Reads what [`pack`] wrote. Only nesting past the limit can fail, and reads as null.
pub(super) fn unpack(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap_or_default()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list; none if it is something else.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn items_mut<'a>(value: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// Removes `fields` from the map at `pointer`, and says whether any was there.
pub(super) fn remove(value: &mut Value, pointer: &str, fields: &[&str]) -> bool {
    let Some(map) = value.pointer_mut(pointer).and_then(Value::as_object_mut) else { return false };
    fields.iter().filter_map(|field| map.remove(*field)).count() > 0
}

/// Sets `field` in the map at `pointer`, if there is such a map.
pub(super) fn set(value: &mut Value, pointer: &str, field: &str, new: impl Into<Value>) {
    if let Some(map) = value.pointer_mut(pointer).and_then(Value::as_object_mut) {
        map.insert(field.to_owned(), new.into());
    }
}

/// Removes the unwanted items of the list `field` under `pointer`, and the list if that empties it.
pub(super) fn remove_items(value: &mut Value, pointer: &str, field: &str, unwanted: impl Fn(&Value) -> bool) {
    let Some(list) = value.pointer_mut(pointer).and_then(|map| map.get_mut(field)?.as_array_mut()) else { return };
    list.retain(|item| !unwanted(item));
    if list.is_empty() {
        remove(value, pointer, &[field]);
    }
}

/// The unescaped steps of a JSON Pointer.
pub(super) fn steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

/// The place of the live item that `item` became. An injector may have put others before it, so a name counts first.
pub(super) fn counterpart(live: &[Value], item: &Value, index: usize) -> Option<usize> {
    let own = (index < live.len()).then_some(index);
    let Some(name) = item.get("name") else { return own };
    own.into_iter().chain(0..live.len()).find(|at| live[*at].get("name") == Some(name))
}
