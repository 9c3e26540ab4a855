//! Archives, layouts, schemas and helm's errors. What needs helm or a server is a scenario.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use proptest::prelude::*;
use tar::{EntryType, Header};

use super::{
    archive::{Allowance, Files, UNPACKED_LIMIT},
    helm::cause,
    layout::{Layout, layout},
    package::package,
    repository::find,
};
use crate::{api::Reason, model::Failure};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Each entry is `NAME`, `NAME -> TARGET` for a symbolic link, `NAME => TARGET` for a hard one, or `NAME|` for a pipe.
fn archive(entries: &[&str]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for entry in entries {
        let (kind, name, target) = match entry.split(' ').collect::<Vec<_>>()[..] {
            [name, "->", target] => (EntryType::Symlink, name, target),
            [name, "=>", target] => (EntryType::Link, name, target),
            _ => (if entry.ends_with('|') { EntryType::Fifo } else { EntryType::Regular }, *entry, ""),
        };
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_cksum();
        builder.append(&header, &[][..]).unwrap();
    }
    gzip(&builder.into_inner().unwrap())
}

fn files(entries: &[(&str, &[u8])]) -> Files {
    Files(entries.iter().map(|(name, content)| (name.to_string(), content.to_vec())).collect())
}

fn allowance() -> Allowance {
    Allowance { unpacked: UNPACKED_LIMIT, kept: UNPACKED_LIMIT }
}

/// What lies at `path`, or why it is refused.
fn found(archive: &[u8], path: &str) -> String {
    let names = |files: Files| files.0.into_keys().collect::<Vec<_>>().join(" ");
    match Files::unpack(archive, path, &mut allowance()).and_then(|files| layout(files, path)) {
        Ok(Layout::Chart(files)) => format!("chart: {}", names(files)),
        Ok(Layout::Manifests(files)) => format!("manifests: {}", names(files)),
        Err(Failure { reason, message, .. }) => format!("{reason}: {message}"),
    }
}

#[test]
fn what_lies_at_a_path_is_a_chart_or_manifests_or_refused() {
    for (entries, path, expected) in [
        (&["./a.yaml", "b/c.YML", "d.json", "README.md", ".ci/e.yaml"][..], "", "manifests: a.yaml b/c.YML d.json"),
        (&["web/a.yaml", "web-2/b.yaml"], "web", "manifests: web/a.yaml"),
        (&["web/a.yaml", "web/b.yaml"], "web/a.yaml", "manifests: web/a.yaml"),
        (&[".deploy/a.yaml"], ".deploy", "manifests: .deploy/a.yaml"),
        (&["web\\a.yaml", "web/._a.yaml"], "web", "manifests: web/a.yaml"),
        (&["Chart.yaml", "charts/sub/Chart.yaml"], "", "chart: Chart.yaml charts/sub/Chart.yaml"),
        (&["web/Chart.yaml", "web/._Chart.yaml", "LICENSE"], "", "chart: Chart.yaml"),
        (&["apps/web/Chart.yaml", "apps/db/Chart.yaml"], "apps/web", "chart: Chart.yaml"),
        (&["web/Chart.yaml", "a.yaml"], "", "RenderFailed: web/ is a chart among other files"),
        (&["apps/web/Chart.yaml"], "", "RenderFailed: apps/web/ is a chart among other files"),
        (&["a.yaml", "b/kustomization.yaml"], "", "RenderFailed: b/kustomization.yaml needs kustomize"),
        (&["a.yaml"], "web", "ContentUnavailable: the archive has no path \"web\""),
        (&["web/README.md"], "web", "ContentUnavailable: \"web\" holds no Chart.yaml"),
        (&[], "", "ContentUnavailable: the archive holds no Chart.yaml"),
        (&["a.yaml", "./a.yaml"], "", "RenderFailed: a.yaml is in the archive twice"),
        (&["web/a.yaml", "../b.yaml"], "web", "RenderFailed: ../b.yaml leads out"),
        (&["web/../../b.yaml"], "", "RenderFailed: web/../../b.yaml leads out"),
        (&["..\\b.yaml"], "", "RenderFailed: ..\\b.yaml leads out"),
        (&["/b.yaml"], "", "RenderFailed: /b.yaml leads out"),
        (&["C:/b.yaml"], "", "RenderFailed: C:/b.yaml leads out"),
        (&["web/a.yaml", "b -> /outside"], "web", "RenderFailed: b is a link that leads out"),
        (&["web/a.yaml -> ../../outside"], "", "RenderFailed: web/a.yaml is a link that leads out"),
        (&["web/a.yaml => ../outside"], "", "RenderFailed: web/a.yaml is a link that leads out"),
        (&["web/a.yaml -> ../b.yaml", "b.yaml"], "web", "RenderFailed: web/a.yaml is a link; pack the file"),
        (&["apps -> real", "real/web/a.yaml"], "apps/web", "RenderFailed: apps is a link; pack the file"),
        (&["web/a.yaml", "docs -> web"], "web", "manifests: web/a.yaml"),
        (&["a.yaml|"], "", "RenderFailed: a.yaml| is neither a plain file nor a folder"),
    ] {
        let found = found(&archive(entries), path);
        let is_refusal = expected.starts_with(char::is_uppercase);
        assert!(found == expected || (is_refusal && found.starts_with(expected)), "{entries:?} at {path:?}: {found}");
    }
}

#[test]
fn an_archive_that_is_cut_anywhere_is_never_read_as_a_smaller_one() {
    let whole = archive(&["a.yaml", "b.yaml"]);
    for length in 0..whole.len() {
        assert!(found(&whole[..length], "").starts_with("ContentUnavailable"), "{length}");
    }
    let mut plain = Vec::new();
    GzDecoder::new(&whole[..]).read_to_end(&mut plain).unwrap();
    assert!(found(&gzip(&plain[..512]), "").contains("cut short"));
}

#[test]
fn what_unpacks_past_the_allowance_is_too_large_also_outside_the_path_and_in_subcharts() {
    let large = files(&[("a.yaml", b"{}"), ("zeros", &[0; 100_000])]).pack().unwrap();
    let reason = |path, unpacked, kept| {
        Files::unpack(&large, path, &mut Allowance { unpacked, kept }).err().map(|failure| failure.reason)
    };
    assert_eq!(reason("a.yaml", 50_000, UNPACKED_LIMIT), Some(Reason::TooLarge));
    assert_eq!(reason("", UNPACKED_LIMIT, 50_000), Some(Reason::TooLarge));
    assert_eq!(reason("a.yaml", UNPACKED_LIMIT, 50_000), None);

    let chart = files(&[("charts/a.tgz", &large), ("charts/b.tgz", &large)]);
    let refused = package(chart, &mut Allowance { unpacked: 150_000, ..allowance() }, usize::MAX).err().unwrap();
    assert!(refused.message.starts_with("charts/b.tgz: the archive unpacks to more"), "{}", refused.message);
}

#[test]
fn a_schema_may_refer_only_to_itself_also_in_a_packed_subchart() {
    for (schema, is_fine) in [
        (r##"{"$schema": "http://json-schema.org/draft-07/schema#", "items": {"$ref": "#/definitions/a"}}"##, true),
        (r#"{"$schema": "https://json-schema.org/draft/2020-12/schema", "properties": {"$ref": {}}}"#, true),
        (r#"{"allOf": [{"$ref": "file:///outside.json"}]}"#, false),
        (r#"{"default": {"\u0024ref": "https://schemas.test/a.json"}}"#, false),
        (r#"{"$dynamicRef": "other.json#a"}"#, false),
        (r#"{"$schema": "https://schemas.test/dialect"}"#, false),
        ("type: object", false),
    ] {
        let chart = || files(&[("sub/values.schema.json", schema.as_bytes())]);
        for chart in [chart(), files(&[("charts/sub.tgz", &chart().pack().unwrap())])] {
            assert_eq!(package(chart, &mut allowance(), usize::MAX).is_ok(), is_fine, "{schema}");
        }
    }
}

#[test]
fn only_a_call_of_lookup_counts_as_one() {
    for (template, calls) in [
        (r#"{{- $old := lookup "v1" "Secret" .Release.Namespace "keys" }}"#, true),
        (r#"{{ if (lookup $api "Secret" "" "") }}{{ end }}"#, true),
        ("dns: {lookup: true} # lookup (slow)", false),
        ("{{ .Values.lookup }}", false),
    ] {
        let chart = files(&[("templates/a.yaml", template.as_bytes())]);
        assert_eq!(package(chart, &mut allowance(), usize::MAX).unwrap().calls_lookup, calls, "{template}");
    }
}

#[test]
fn helm_s_error_is_cut_to_its_place_where_a_secret_feeds_the_chart() {
    for (errors, place) in [
        ("Error: execution error at (web/templates/a.yaml:3:4): hunter2\n\nUse --debug flag", "web/templates/a.yaml:3"),
        ("warning: hunter2\nError: template: web/templates/a.yaml:7:1: executing hunter2", "web/templates/a.yaml:7"),
        ("Error: YAML parse error on web/templates/a.yaml: hunter2", "web/templates/a.yaml"),
        ("Error: values don't meet the specifications of the schema(s):\n- got hunter2", "values.schema.json"),
        ("Error: values don't meet the schema(s):\nweb:\n- at '/a/b': 'hunter2\n- at '/hunter2': bad", "json at /a/b;"),
        ("Error: cannot use hunter2 in template: web/hunter2:1", "helm fails;"),
    ] {
        let (open, cut) = (cause(errors, false), cause(errors, true));
        assert!(open.contains("hunter2") && !open.contains("--debug") && !open.contains("warning"), "{open}");
        assert!(cut.contains(place) && !cut.contains("hunter2"), "{cut}");
    }
}

#[test]
fn an_index_gives_the_exact_version() {
    let index = b"entries:\n  web:\n  - {version: 1.10, digest: a}\n  - {version: v1.1.0, digest: b}\n  gone:\n";
    let digest = |name, version| find(index, name, version).map(|listed| listed.digest.unwrap());
    assert_eq!([digest("web", "1.10"), digest("web", "1.1.0")], [Ok("a".into()), Ok("b".into())]);
    assert_eq!(digest("web", "1.1"), Err("lists no version 1.1 of web, but 1.10, v1.1.0".into()));
    assert_eq!(digest("gone", "1.0.0"), Err("lists no chart gone".into()));
    assert!(find(b"Not Found", "web", "1.1.0").is_err());
}

proptest! {
    #[test]
    fn packed_files_read_back_as_they_were(
        given in prop::collection::btree_map("[a-zé ]{1,70}(/[a-z-]{1,70}){0,3}", prop::collection::vec(any::<u8>(), 0..600), 0..5)
    ) {
        prop_assert_eq!(Files::of(&Files(given.clone()).pack().unwrap()).unwrap().0, given);
    }
}

#[cfg(target_os = "linux")]
mod confined {
    use std::{
        os::unix::process::ExitStatusExt,
        process::{Command, Stdio},
        time::Duration,
    };

    use super::super::sandbox::{Limits, spawn};

    const LIMITS: Limits = Limits { memory: 128 << 20, cpu: Duration::from_secs(1) };

    #[test]
    fn a_child_that_loops_is_ended() {
        let folder = tempfile::tempdir().unwrap();
        let mut child = spawn(Command::new("/bin/sh").args(["-c", "while :; do :; done"]), folder.path(), LIMITS);
        assert!(child.as_mut().unwrap().wait().unwrap().signal().is_some());
    }

    #[test]
    fn a_child_reads_its_folder_and_with_landlock_no_other() {
        use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};

        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let has_landlock = strict.handle_access(AccessFs::ReadFile).is_ok();
        let [own, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let reads = [&own, &other].map(|folder| {
            let file = folder.path().join("file");
            std::fs::write(&file, "line\n").unwrap();
            let mut command = Command::new("/bin/sh");
            command.args(["-c", "read line < \"$0\""]).arg(file).stderr(Stdio::piped());
            spawn(&mut command, own.path(), LIMITS).unwrap().wait().unwrap().success()
        });
        assert_eq!(reads, [true, !has_landlock]);
    }
}
