//! The marks that make an object a copy.

use std::{fmt, str::FromStr, sync::Arc};

use serde_json::Value;

use super::{Hash, Meta, ObjectKey, SourceKey};
use crate::api::marks;

/// The value of `fedsync.io/stamp`: `<v1 or v2>:<identity>:<content>:<owner's UID>:<generation>:<depth>`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stamp {
    /// Binds the marks to one object in one federation, so marks that a controller copied do not count.
    pub identity: Hash,
    pub content: Hash,
    pub owner_uid: Arc<str>,
    pub generation: i64,
    /// Its depth in the owner's graph. Deeper copies are deleted first.
    pub depth: u16,
    /// `v2`: its source has fields that the first release cannot read. That release would find the copy
    /// unwanted, and so must not take it for its own.
    pub is_v2: bool,
}

impl Stamp {
    pub fn identity(federation: &str, key: &ObjectKey) -> Hash {
        Hash::of_parts([federation, &key.kind().group, &key.kind().kind, key.namespace(), key.name()])
    }

    /// The owner and stamp of `object`, if `federation` wrote them for this very object.
    pub fn read(federation: &str, key: &ObjectKey, object: &Value) -> Option<(SourceKey, Self)> {
        let stamp: Self = object.annotation(marks::STAMP)?.parse().ok()?;
        let owner = object.annotation(marks::OWNER)?.parse().ok()?;
        (stamp.identity == Self::identity(federation, key)).then_some((owner, stamp))
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { identity, content, owner_uid, generation, depth, is_v2 } = self;
        write!(f, "v{}:{identity}:{content}:{owner_uid}:{generation}:{depth}", if *is_v2 { 2 } else { 1 })
    }
}

impl FromStr for Stamp {
    type Err = ();

    /// Fields after the known ones are ignored, so that a later release may add some.
    fn from_str(text: &str) -> Result<Self, ()> {
        fn parse<T: FromStr>(field: Option<&str>) -> Result<T, ()> {
            field.ok_or(())?.parse().map_err(drop)
        }
        let mut fields = text.split(':');
        Ok(Self {
            is_v2: match fields.next() {
                Some("v1") => false,
                Some("v2") => true,
                _ => return Err(()),
            },
            identity: parse(fields.next())?,
            content: parse(fields.next())?,
            owner_uid: fields.next().ok_or(())?.into(),
            generation: parse(fields.next())?,
            depth: parse(fields.next())?,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::GroupKind;

    const STORED: &str = "v1:ae5924601386c447f6294606876b01d7:000000000000000000000000000000ff:6d1e:3:1";

    #[test]
    fn stored_marks_count_only_on_their_own_object_and_federation() {
        let object = json!({"metadata": {"annotations": {
            "fedsync.io/owner": "FederatedResource/shop/web", "fedsync.io/stamp": STORED,
        }}});
        let key = |kind| ObjectKey::new(GroupKind::new("apps", kind), "shop", "web");

        let (owner, stamp) = Stamp::read("default", &key("Deployment"), &object).unwrap();
        assert_eq!(owner, SourceKey::plain("shop", "web"));
        assert_eq!((&*stamp.owner_uid, stamp.generation, stamp.depth), ("6d1e", 3, 1));
        assert_eq!(stamp.to_string(), STORED);
        let v2 = Stamp { is_v2: true, ..stamp };
        assert_eq!((v2.to_string(), v2.to_string().parse()), (STORED.replace("v1", "v2"), Ok(v2)));

        assert_eq!(Stamp::read("default", &key("ReplicaSet"), &object), None);
        assert_eq!(Stamp::read("other", &key("Deployment"), &object), None);
    }
}
