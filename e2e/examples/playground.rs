//! Runs the demo's fleet until Ctrl-C, and says how to point kubectl at it.

#[path = "demo/fleet.rs"]
mod fleet;

use fedsync_e2e::*;

fn main() {
    println!("Starting a host, three members and fedsync ...");
    let (fleet, daemon) = fleet::start();
    let manifest = fleet.write_file("shop.yaml", fleet::SHOP.as_bytes());
    fleet.apply_source(yaml_documents(fleet::SHOP).remove(0)).wait_ready();

    let programs = process::scratch_dir("bin");
    for (name, program) in [("kubectl", Program::Kubectl.path()), ("fedsync", fedsync_binary())] {
        std::os::unix::fs::symlink(program, programs.join(name)).expect("a link in a scratch directory");
    }
    let mut kubeconfig = yaml_documents(&fleet.kubectl(&["config", "view", "--raw"]).ok()).remove(0);
    for context in kubeconfig["contexts"].as_array_mut().expect("a list of contexts") {
        context["context"]["namespace"] = json!("shop");
    }
    let kubeconfig = fleet.write_file("playground.kubeconfig", kubeconfig.to_string().as_bytes());

    let ui = Ui::start(fleet.as_admin(fedsync()), &[]);

    println!(
        r#"
The fleet is up, with an app in the namespace shop. In another terminal:

  export KUBECONFIG='{kubeconfig}' PATH='{programs}':"$PATH"

  fedsync status
  kubectl --context eu-1 get deployments,services,configmaps
  kubectl --context us-1 create quota full --hard=configmaps=0
  kubectl --context us-1 delete configmap settings
  fedsync explain fr/web
  fedsync tree fr/web
  kubectl --context us-1 delete quota full

page      {page}
contexts  host (current), ap-1, eu-1, us-1
app       {manifest}
config    {config} (reloaded when you save it)
log       {log}
metrics   http://{address}/metrics

There are no nodes: Deployments are reported as rolled out, but no pod runs.
Ctrl-C stops everything and removes these files."#,
        kubeconfig = kubeconfig.display(),
        page = ui.url,
        programs = programs.display(),
        manifest = manifest.display(),
        config = fleet.config_path().display(),
        log = daemon.log_path().display(),
        address = daemon.address(),
    );
    while daemon.exit_status().is_none() {
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    println!("\nfedsync has ended; its log says why. The clusters and the page stay until Ctrl-C.");
    loop {
        std::thread::park();
    }
}
