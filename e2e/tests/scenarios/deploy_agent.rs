//! The agent's chart: what it renders and refuses, and that it fits what `join --agent` leaves in a member.

use fedsync_e2e::*;

use crate::deploy_support::*;

const RELEASE: &str = "fedsync-agent";

fn helm_on(helm: Program, args: &[&str], values: &Value) -> Output {
    let values = values_file(&merged(json!({"name": "edge"}), values.clone()));
    run(helm.command().args(args).arg(project("charts/fedsync-agent")).arg("--values").arg(values))
}

#[track_caller]
fn rendered(helm: Program, values: &Value) -> Vec<Value> {
    yaml_documents(&helm_on(helm, &["template", RELEASE], values).ok())
}

#[test]
fn both_helms_lint_the_chart_and_render_the_same_objects() {
    let odd = "x\"\n---\nkind: Pod # {{ fail \"run\" }}";
    let proxy = json!({"name": "HTTPS_PROXY", "value": odd});
    let values = json!({
        "name": "007",
        "listen": {"host": "::", "port": 9000},
        "serviceMonitor": {"enabled": true},
        "extraEnv": [proxy],
        "nodeSelector": {"note": odd},
    });
    let [objects, other] = HELMS.map(|helm| {
        helm_on(helm, &["lint", "--strict"], &values).ok();
        rendered(helm, &values)
    });
    assert_eq!((&objects, objects.len()), (&other, 3));

    let [deployment, service, monitor] =
        ["Deployment", "Service", "ServiceMonitor"].map(|kind| object(&objects, kind, RELEASE));
    let pod = &deployment["spec"]["template"];
    assert_selects(&service["spec"]["selector"], pod);
    assert_selects(&monitor["spec"]["selector"]["matchLabels"], service);
    let container = &pod["spec"]["containers"][0];
    let args = ["agent", "--name=007", "--host-kubeconfig=/etc/fedsync/host/kubeconfig", "--listen=[::]:9000"];
    assert_eq!(items(&container["args"])[..4], args);
    assert_eq!((items(&container["env"]).last(), &pod["spec"]["nodeSelector"]["note"]), (Some(&proxy), &json!(odd)));
    assert_eq!(container["image"], format!("registry.example.com/fedsync:{}", env!("CARGO_PKG_VERSION")));
    assert_eq!(rendered(Program::Helm4, &json!({})).len(), 1);

    let blocks = code_blocks("docs/reference/charts.md", "yaml");
    let manual = blocks.iter().find(|block| block.starts_with("# agent.yaml")).expect("the manual shows values");
    rendered(Program::Helm4, &yaml_documents(manual)[0]);
}

#[test]
fn bad_values_are_refused_by_name() {
    for helm in HELMS {
        for (values, named) in [
            (json!({"name": ""}), "name is required"),
            (json!({"name": "edge.1"}), "name"),
            (json!({"name": "e".repeat(49)}), "name"),
            (json!({"replicaCount": 2}), "replicaCount"),
            (json!({"hostKubeconfig": {"secretName": ""}}), "secretName"),
            (json!({"image": {"repository": ""}}), "image.repository is required"),
        ] {
            assert_contains(&helm_on(helm, &["template", RELEASE], &values).err(), named);
        }
        for (entry, named) in [
            (json!({"name": "edge.1", "agent": true}), "name"),
            (json!({"name": "edge", "agent": true, "allowExec": true}), "allowExec"),
            (json!({"name": "edge", "agent": true, "inCluster": true}), "clusters"),
            (json!({"name": "edge", "agent": false}), "clusters"),
        ] {
            assert_contains(&template(helm, &json!({"config": {"clusters": [entry]}})).err(), named);
        }
    }
}

#[test]
fn the_line_that_join_prints_installs_a_restricted_pod_with_all_that_it_needs() {
    let s = Scenario::new(&[]);
    let member = s.link("edge", &Cluster::start_bare(&[]));
    let place = ["--member-context", "edge", "--member-namespace", "agents"];
    let advice = s.cli(&[&["join", &s.id, "--agent"], &place[..]].concat()).stderr;
    let home = member.within("agents");
    home.patch(
        "Namespace",
        "agents",
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    let release = crate::deploy_dist::package("registry.example.com/fedsync");
    let helm = |advice: &str| {
        let line = advice.split_once("helm ").and_then(|(_, rest)| rest.split(['\n', '`']).next());
        let line = line.unwrap_or_else(|| panic!("no line for Helm in {advice}"));
        run(s.as_admin(Program::Helm4.command()).current_dir(&release).args(line.split(' '))).ok()
    };
    assert_contains(&helm(&advice), &format!("fedsync explain mc/{}", s.id));

    let spec = home.get("Deployment", RELEASE)["spec"]["template"]["spec"].take();
    let (container, volume) = (&spec["containers"][0], &spec["volumes"][0]["secret"]);
    let (mount, item) = (&container["volumeMounts"][0], &volume["items"][0]);
    assert!(home.get("Secret", text(&volume["secretName"]))["data"][text(&item["key"])].is_string());
    let file = format!("--host-kubeconfig={}/{}", text(&mount["mountPath"]), text(&item["path"]));
    assert!(items(&container["args"]).contains(&json!(file)) && mount["subPath"].is_null(), "{container}");

    // Admission looks up the account, and adds its token only if the pod asks for that.
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec});
    assert_contains(&home.dry_run(pod.clone()).ok()["spec"]["volumes"].to_string(), "serviceAccountToken");
    let context = &mut pod["spec"]["containers"][0]["securityContext"];
    assert_eq!(context["readOnlyRootFilesystem"], true);
    context["allowPrivilegeEscalation"] = json!(true);
    assert_contains(&home.dry_run(pod).text, "violates PodSecurity");

    helm(&s.cli(&["unjoin", &s.id, "--member-context", "edge"]).stderr);
    assert!(!home.exists("Deployment", RELEASE));
}
