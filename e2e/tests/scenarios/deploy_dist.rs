//! The packaged charts and the plain manifest of `make dist`, made by its own scripts.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fedsync_e2e::*;

use crate::{deploy_pod::Pod, deploy_support::*};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_plain_manifest_installs_in_one_go_and_a_joined_cluster_gets_its_copies() {
    let manifest = package("").join(format!("fedsync-{VERSION}.yaml"));
    let host = Cluster::start_bare(&[]);
    let s = Scenario::on_host(&host, &[]);
    let member = s.link("eu-1", &Cluster::start());

    s.kubectl(&["apply", "--server-side", "--filename", &manifest.to_string_lossy()]).ok();
    s.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).ok();
    let pod = Pod::new(&s);
    let daemon = pod.run();
    s.cli(&["join", "eu-1", "--member-context", "eu-1", "--register"]).ok();

    member.quota("tight", json!({"configmaps": "0"}));
    s.host.apply(config_map("settings", "v1"));
    let web = s.federate("web", json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"}]}));
    web.wait_reason("eu-1", "QuotaExceeded");
    member.quota("tight", json!({"configmaps": "9"}));
    web.wait_synced();
    member.wait_field("ConfigMap", "settings", "/data/value", json!("v1"));

    // Applying it again, as an upgrade does, conflicts with nothing that fedsync or `join` wrote.
    s.kubectl(&["apply", "--server-side", "--filename", &manifest.to_string_lossy()]).ok();
    s.host.apply(config_map("settings", "v2"));
    member.wait_field("ConfigMap", "settings", "/data/value", json!("v2"));

    web.delete();
    web.wait_gone();
    assert!(!member.exists("ConfigMap", "settings"));
    assert!(daemon.stop().success());
    assert_eq!(forbidden(&s.host), []);
}

#[test]
fn the_plain_manifest_is_the_chart_without_the_marks_of_helm() {
    let plain = plain_objects(&package("registry.example.com/fedsync"));
    let charted = render(json!({}));
    assert_eq!((&plain[0]["kind"], plain.len()), (&json!("Namespace"), charted.len() + 1));

    let unlabelled = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": null}}});
    for mut expected in charted {
        if expected["kind"] == "Deployment" {
            expected = merged(expected, json!({"spec": {"template": unlabelled}}));
        }
        expected = merged(merged(expected, unlabelled.clone()), json!({"metadata": {"annotations": null}}));
        let own = object(&plain, text(&expected["kind"]), text(&expected["metadata"]["name"]));
        assert_eq!(own, &expected);
        assert!(!own["metadata"].to_string().to_lowercase().contains("helm"), "{}", own["metadata"]);
    }
}

#[test]
fn the_packages_default_to_an_image_only_if_it_has_a_registry() {
    for (given, expected) in [
        ("registry.example.com/team/fedsync", format!("registry.example.com/team/fedsync:{VERSION}")),
        ("registry.example.com:5000/fedsync", format!("registry.example.com:5000/fedsync:{VERSION}")),
        ("registry.example.com:5000/fedsync:1.10", "registry.example.com:5000/fedsync:1.10".into()),
    ] {
        let out = package(given);
        assert_eq!(image_of(&plain_objects(&out)), expected);
        for helm in HELMS {
            for rendered in template_both(helm, &out) {
                assert_eq!(image_of(&yaml_documents(&rendered.ok())), expected);
            }
        }
    }

    let local = package("");
    assert_eq!(image_of(&plain_objects(&local)), format!("fedsync:{VERSION}"));
    for rendered in template_both(Program::Helm4, &local) {
        assert_contains(&rendered.err(), "image.repository is required");
    }
}

#[test]
fn a_bad_name_for_the_image_is_refused() {
    let out = process::scratch_dir("dist");
    for name in ["example.com/Team/fedsync", "example.com/fedsync@sha256:00", "fedsync:", "a b", "a:1\nb:2", "a/b:1,c"]
    {
        assert_contains(&manifests(name, &out).err(), "is not a repository");
    }
    assert_eq!(fs::read_dir(out).unwrap().count(), 0);
}

#[test]
fn the_crate_the_charts_and_the_tag_must_have_one_version() {
    let copy = process::scratch_dir("checkout");
    run(Command::new("cp").arg("-R").args(["Cargo.toml", "charts", "scripts"].map(project)).arg(&copy)).ok();
    let check = |tag: &str| run(Command::new("sh").arg(copy.join("scripts/version.sh")).arg(tag));
    let tag = format!("v{VERSION}");

    assert_eq!(check(&tag).ok().trim(), VERSION);
    for wrong in ["v0.0.1", VERSION, ""] {
        assert_contains(&check(wrong).err(), "the tag is");
    }
    for chart in ["charts/fedsync/Chart.yaml", "charts/fedsync-agent/Chart.yaml"] {
        for key in ["version", "appVersion"] {
            let stale = read(chart).replace(&format!("\n{key}: {VERSION}"), &format!("\n{key}: 0.0.1"));
            fs::write(copy.join(chart), stale).unwrap();
            assert_contains(&check(&tag).err(), &format!("{key} in {chart} is \"0.0.1\""));
        }
        fs::write(copy.join(chart), read(chart)).unwrap();
    }
}

fn manifests(image: &str, out: &Path) -> Output {
    let mut command = process::isolated(&project("scripts/manifests.sh"));
    command.env("HELM_BINARY", Program::Helm4.path()).env("KUBECTL", Program::Kubectl.path());
    run(command.env("IMAGE", image).arg(out))
}

/// A directory with both charts and the manifest. An empty `image` stands for the default.
#[track_caller]
pub fn package(image: &str) -> PathBuf {
    let out = process::scratch_dir("dist");
    manifests(image, &out).ok();
    out
}

fn plain_objects(out: &Path) -> Vec<Value> {
    yaml_documents(&fs::read_to_string(out.join(format!("fedsync-{VERSION}.yaml"))).unwrap())
}

/// The host's chart and the agent's, with no value but the agent's name.
fn template_both(helm: Program, out: &Path) -> [Output; 2] {
    [("fedsync", None), ("fedsync-agent", Some("--set=name=edge-1"))].map(|(chart, value)| {
        run(helm.command().args(["template", chart]).arg(out.join(format!("{chart}-{VERSION}.tgz"))).args(value))
    })
}

fn image_of(objects: &[Value]) -> &str {
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").expect("a Deployment");
    text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"])
}
