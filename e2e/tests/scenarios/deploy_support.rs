//! What the deployment scenarios share: the project's files, and the chart as Helm renders it.

use std::path::{Path, PathBuf};

use fedsync_e2e::*;

pub const HELMS: [Program; 2] = [Program::Helm3, Program::Helm4];

/// A path in the checkout.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn read(path: &str) -> String {
    std::fs::read_to_string(project(path)).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}

pub fn chart() -> PathBuf {
    project("charts/fedsync")
}

/// Writes a values file with `values` and the one value that has no default.
pub fn values_file(values: &Value) -> PathBuf {
    let values = merged(json!({"image": {"repository": "registry.example.com/fedsync"}}), values.clone());
    let path = process::scratch_dir("values").join("values.yaml");
    // YAML reads a raw U+2028 as a line break.
    process::write_atomically(&path, values.to_string().replace('\u{2028}', "\\u2028").as_bytes());
    path
}

/// `helm template` of the release `fedsync` in the namespace `fedsync-system`.
pub fn template(helm: Program, values: &Value) -> Output {
    let mut command = helm.command();
    command.args(["template", "fedsync"]).arg(chart()).args(["--namespace", "fedsync-system", "--values"]);
    run(command.arg(values_file(values)))
}

#[track_caller]
pub fn render(values: Value) -> Vec<Value> {
    yaml_documents(&template(Program::Helm4, &values).ok())
}

#[track_caller]
pub fn object<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind}/{name}"))
}

#[track_caller]
pub fn assert_selects(selector: &Value, object: &Value) {
    for (key, value) in selector.as_object().expect("a selector") {
        assert_eq!(&object["metadata"]["labels"][key], value, "{key}");
    }
}

/// Values that turn on every optional object.
pub fn everything_on() -> Value {
    let on = json!({"enabled": true});
    json!({"serviceMonitor": on, "prometheusRule": on, "dashboard": on, "networkPolicy": on})
}

/// The fenced blocks of a page of the manual that are in this language.
pub fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let page = read(page);
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect()
}

/// Runs, as the administrator, the page's block of commands that contains `marker`.
#[track_caller]
pub fn run_from_the_manual(s: &Scenario, page: &str, marker: &str) {
    let blocks = code_blocks(page, "sh");
    let commands = blocks.iter().find(|block| block.contains(marker)).expect("the manual has the commands");
    let mut shell = s.as_admin(process::isolated(Path::new("sh")));
    shell.current_dir(project("")).env("KUBECTL", Program::Kubectl.path());
    run(shell.arg("-ec").arg(format!("kubectl() {{ \"$KUBECTL\" \"$@\"; }}\n{commands}"))).ok();
}

/// The requests that RBAC refused. A quota also answers 403, so writes of ConfigMaps are left out.
pub fn forbidden(link: &Link) -> Vec<Request> {
    let under_quota = |request: &Request| request.method != "GET" && request.path.contains("/configmaps");
    link.proxy.matching(|request| request.code == Some(403) && !under_quota(request))
}

/// Whether the client's identity may do this in its namespace. `resource` is `group/plural`.
#[track_caller]
pub fn may(client: &Api, verb: &str, resource: &str, name: &str) -> bool {
    let (group, resource) = resource.split_once('/').unwrap_or(("", resource));
    let attributes =
        json!({"verb": verb, "group": group, "resource": resource, "name": name, "namespace": client.namespace});
    let review = json!({"spec": {"resourceAttributes": attributes}});
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    client.request("POST", path, Some(&review)).ok()["status"]["allowed"] == true
}
