//! Finds the limit on this process's memory.

use std::path::Path;

use anyhow::Context;

use crate::model::parse_size;

const VARIABLE: &str = "FEDSYNC_MEMORY_LIMIT";
/// Without a limit, version 1 of cgroups shows a number near 2⁶³.
const UNLIMITED: usize = 1 << 60;

/// `FEDSYNC_MEMORY_LIMIT`, else the lowest limit of the process's cgroup and those above it.
pub fn limit() -> anyhow::Result<Option<usize>> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    Ok(stated_limit()?.or_else(|| of_cgroups(&groups, Path::new("/sys/fs/cgroup"))))
}

/// `FEDSYNC_MEMORY_LIMIT`.
pub fn stated_limit() -> anyhow::Result<Option<usize>> {
    let Some(text) = std::env::var(VARIABLE).ok().filter(|text| !text.is_empty()) else { return Ok(None) };
    let bytes = parse_size(&text).filter(|bytes| *bytes >= 32 << 20);
    bytes
        .map(Some)
        .with_context(|| format!("{VARIABLE}: expected a size of at least 32Mi, such as 512Mi, found {text:?}"))
}

/// `groups` is the text of `/proc/self/cgroup`. In a container, `root` is the process's own group.
fn of_cgroups(groups: &str, root: &Path) -> Option<usize> {
    let files = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((root.to_owned(), group, "memory.max")),
        [_, "memory", group] => Some((root.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    let paths = files.flat_map(|(root, group, file)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| root.join(group).join(file))
    });
    paths.filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok()).filter(|it| *it < UNLIMITED).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_counts_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("pods/memory.max", "536870912\n"),
            ("pods/one/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "268435456\n"),
            ("other/memory.max", "9223372036854771712\n"),
        ] {
            std::fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(path), text).unwrap();
        }
        let limit = |groups| of_cgroups(groups, root.path());
        assert_eq!(limit("0::/pods/one\n"), Some(512 << 20));
        assert_eq!(limit("5:cpu:/pods\n4:memory:/not/mounted/here\n"), Some(256 << 20));
        assert_eq!([limit("0::/other\n"), limit("")], [None, None]);
    }
}
