//! How much room a JSON value takes, as text and as a tree. The tree can be 130 times the text.

use serde_json::Value;

/// What a map allocates for up to 11 entries. A larger one has nodes that are half full.
const MAP_NODE: usize = 640;
/// A list allocates room for this many at least.
const LEAST_ITEMS: usize = 4;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Extent {
    /// About the length of its JSON.
    pub bytes: usize,
    /// About the memory that it takes once parsed.
    pub tree: usize,
    pub depth: usize,
}

impl Extent {
    pub fn of(value: &Value) -> Self {
        let mut extent = Self::default();
        let mut pending = vec![(value, 0)];
        while let Some((value, depth)) = pending.pop() {
            extent.depth = extent.depth.max(depth);
            extent.bytes += 2 + value.as_str().map_or(0, str::len);
            match value {
                Value::Array(items) if !items.is_empty() => {
                    extent.tree += items.len().max(LEAST_ITEMS) * size_of::<Value>();
                    pending.extend(items.iter().map(|item| (item, depth + 1)));
                }
                Value::Object(map) => {
                    extent.bytes += map.keys().map(|key| key.len() + 3).sum::<usize>();
                    extent.tree += MAP_NODE * if map.len() > 11 { map.len() / 5 } else { map.len().min(1) };
                    pending.extend(map.values().map(|item| (item, depth + 1)));
                }
                _ => {}
            }
        }
        Self { tree: extent.tree + extent.bytes, ..extent }
    }
}

/// How large trees may be in this process.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TreeLimits {
    pub object: usize,
    /// The spec of a source or a definition.
    pub source: usize,
    /// What the `copy` operations of patches add to one object.
    pub copied: usize,
}

impl TreeLimits {
    /// `process` is the limit past which the process is killed.
    pub fn new(process: Option<usize>) -> Self {
        // While it is written, an object is in memory several times over, and others are being read.
        let object = process.map_or(usize::MAX, |limit| limit / 20);
        // A few hundred bytes of `copy` operations would fill any machine.
        Self { object, source: object.saturating_mul(2), copied: if process.is_some() { object } else { 32 << 20 } }
    }
}

impl Default for TreeLimits {
    fn default() -> Self {
        Self::new(None)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tree_of_small_maps_is_far_larger_than_its_text() {
        let deep = (0..58).fold(json!(1), |inner, _| json!({"a": inner}));
        let (deep, flat) = (Extent::of(&deep), Extent::of(&json!({"data": "x".repeat(100_000)})));
        assert_eq!((deep.depth, deep.tree / deep.bytes), (58, 107));
        assert_eq!((flat.depth, flat.tree / flat.bytes), (1, 1));
    }
}
