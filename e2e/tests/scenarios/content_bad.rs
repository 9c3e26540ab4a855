//! Bad content gets a clear reason, and changes no copy.

use fedsync_e2e::*;

use crate::content_support::*;

const GOOD: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept}}";

#[test]
fn a_repository_that_misbehaves_changes_no_copy_and_is_tried_until_it_works() {
    let (s, [site, slow]) = (Scenario::new(&["a"]), [(); 2].map(|()| Site::start()));
    let (a, chart) = (s.member("a"), Chart::new("tiny", GOOD));
    site.publish(&[&chart]);
    slow.put("/index.yaml", Page::of("entries:\n").stalling());
    let _daemon = s.start_with_helm();
    let stalled = s.federate("stalled", json!({"content": [chart_at(&slow.url(), "tiny", json!({}))]}));
    let mut entry = chart_at(&site.url(), "tiny", json!({}));
    let web = s.federate("web", json!({"content": [entry]}));
    web.wait_synced();
    a.proxy.clear_log();

    entry["chart"]["version"] = json!("2.0.0");
    web.edit(json!({"content": [entry]}));
    wait_fault(&web, "ContentUnavailable", "lists no version 2.0.0 of tiny");
    site.stop();
    wait_fault(&web, "ContentUnavailable", "Connection refused");
    site.resume();
    site.put("/index.yaml", Page::of("\n<!doctype html><title>Sign in</title>"));
    wait_fault(&web, "ContentUnavailable", "answers with a web page");
    site.put("/index.yaml", Page::redirect("/index.yaml"));
    wait_fault(&web, "ContentUnavailable", "redirects");

    let index = |digest: &str| {
        Page::of(format!("entries: {{tiny: [{{version: 2.0.0, urls: [next.tgz], digest: '{digest}'}}]}}"))
    };
    let whole = std::fs::read(chart.package()).unwrap();
    site.put("/index.yaml", index(&sha256(b"another")));
    wait_fault(&web, "ContentUnavailable", "next.tgz answers 404");
    site.put("/next.tgz", Page::of(whole[..whole.len() - 4].to_vec()));
    wait_fault(&web, "ContentUnavailable", "the digest is wrong");
    site.put("/index.yaml", index(""));
    wait_fault(&web, "ContentUnavailable", "cut short");
    site.put("/next.tgz", Page::of(vec![0x1f; 33 << 20]));
    wait_fault(&web, "TooLarge", "larger than 32 MiB");
    site.put("/next.tgz", Page::of(whole));
    web.annotate("fedsync.io/retry", "1");
    web.wait_synced();
    wait_fault(&stalled, "ContentUnavailable", "has stalled");
    assert_eq!(a.proxy.writes(), []);
}

#[test]
fn a_bad_archive_or_chart_changes_no_copy() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start_with_helm();
    let good = tar_gz(&[("kept.yaml", GOOD)]);
    let web = s.federate("web", json!({"content": [archive(&s, "part", &good)]}));
    web.wait_synced();
    a.proxy.clear_log();

    let chart = |file: &str, content: &str| {
        tar_gz(&[("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"), (&format!("c/{file}"), content)])
    };
    let template = |text: &str| chart("templates/t.yaml", text);
    for (bytes, reason, words) in [
        (good[..good.len() / 2].to_vec(), "ContentUnavailable", "cut short"),
        (tar_gz(&[("README.md", "")]), "ContentUnavailable", "holds no Chart.yaml"),
        (tar_gz(&[("../kept.yaml", GOOD)]), "RenderFailed", "../kept.yaml leads out of the archive"),
        (tar_gz(&[("kustomization.yaml", "")]), "RenderFailed", "kubectl kustomize"),
        (tar_gz(&[("empty.yaml", "# nothing\n---\n")]), "RenderFailed", "hold no object"),
        (tar_gz(&[("a.yaml", GOOD), ("b.yaml", "a: b\n c: [")]), "RenderFailed", "b.yaml:2: not valid YAML"),
        (chart("values.schema.json", r#"{"$ref": "other.json"}"#), "RenderFailed", "has a $ref that leaves"),
        (template("{{ fail \"no luck\" }}"), "RenderFailed", "(c/templates/t.yaml:1:3): no luck"),
        (template("{{ if false }}a: b{{ end }}"), "RenderFailed", "prints no object"),
        (
            template("{{ define \"x\" }}{{ include \"x\" . }}{{ end }}{{ include \"x\" . }}"),
            "RenderFailed",
            "nested reference",
        ),
        (
            template("{{ range until 99999 }}{{ range until 99999 }}{{ repeat 9999 \"x\" }}{{ end }}{{ end }}"),
            "RenderFailed",
            "MiB of memory",
        ),
        (template(&GOOD.replace("kept", "x{{ randNumeric 12 }} ")), "RenderFailed", "differs at each rendering"),
    ] {
        archive(&s, "part", &bytes);
        wait_fault(&web, reason, words);
    }
    archive(&s, "part", &good);
    for (change, reason, words) in [
        (json!({"archive": {"names": ["part", "lost"]}}), "ContentUnavailable", "the host has no ConfigMap \"lost\""),
        (json!({"archive": {"sha256": sha256(b"another")}}), "ContentUnavailable", "do not match archive.sha256"),
        (json!({"path": "apps/web"}), "ContentUnavailable", "has no path \"apps/web\""),
        (json!({"archive": {"namespace": "default"}}), "NotAllowed", "only in its own namespace"),
        (json!({"helm": {}}), "RenderFailed", "has no Chart.yaml"),
    ] {
        web.edit(json!({"content": [merged(archive(&s, "part", &good), change)]}));
        wait_fault(&web, reason, words);
    }
    s.barrier();
    assert_eq!(a.proxy.writes(), []);

    // Deleting it needs no content.
    web.delete();
    web.wait_gone();
    assert!(!a.exists("ConfigMap", "kept"));
}
