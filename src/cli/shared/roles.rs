//! The roles of `config/member`: `join` grants some of them, and `unjoin` takes away all.

/// A role with its binding, as people apply them by hand.
pub struct MemberRole {
    /// Of both.
    pub name: &'static str,
    pub manifest: &'static str,
}

macro_rules! role {
    ($name:literal, $file:literal) => {
        MemberRole { name: $name, manifest: include_str!(concat!("../../../config/member/", $file)) }
    };
}

pub const WRITER: MemberRole = role!("fedsync-writer", "writer.yaml");
pub const OBSERVER: MemberRole = role!("fedsync-observer", "observer.yaml");
pub const APPS: MemberRole = role!("fedsync-apps", "optional/apps.yaml");
pub const NAMESPACE_CREATOR: MemberRole = role!("fedsync-namespace-creator", "optional/create-namespaces.yaml");
pub const RENEWER: MemberRole = role!("fedsync-token-renewer", "optional/renew-token.yaml");
const IMPERSONATOR: MemberRole = role!("fedsync-impersonator", "optional/impersonate.yaml");

const ALL: [MemberRole; 6] = [WRITER, OBSERVER, APPS, NAMESPACE_CREATOR, RENEWER, IMPERSONATOR];

pub fn is_member_role(name: &str) -> bool {
    ALL.iter().any(|role| role.name == name)
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs, path::Path};

    use super::*;
    use crate::{
        config::input::documents,
        model::{Meta, kind_of},
    };

    fn roles_in(manifest: &[u8]) -> Vec<String> {
        let objects = documents(manifest, "config").unwrap().into_iter().map(|document| document.value);
        objects.filter(|it| kind_of(it).kind.ends_with("Role")).map(|it| it.name().into()).collect()
    }

    #[test]
    fn every_role_in_the_manifests_is_known_by_its_name() {
        ALL.iter().for_each(|role| assert_eq!(roles_in(role.manifest.as_bytes()), [role.name]));
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("config/member");
        let entries = [folder.join("optional"), folder].into_iter().flat_map(|it| fs::read_dir(it).unwrap());
        let files = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
        let found = BTreeSet::from_iter(files.flat_map(|path| roles_in(&fs::read(path).unwrap())));
        assert_eq!(found, ALL.map(|role| role.name.to_owned()).into());
    }
}
