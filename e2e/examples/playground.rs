//! Runs the demo's fleet until Ctrl-C, and says how to point kubectl at it.

#[path = "demo/fleet.rs"]
mod fleet;

use clap::Parser;
use fedsync_e2e::*;

const NO_NODES: &str = "\
There are no nodes. A stand-in reports each pod as Ready, unless its image ends in -broken.
Ctrl-C stops everything and removes its files.";

/// Runs real control planes on this machine, for you to try fedsync on.
#[derive(Parser)]
struct Args {
    /// Start three clusters with no fedsync, for the tutorial
    #[arg(long)]
    empty: bool,
}

fn main() {
    if Args::parse().empty { empty_clusters() } else { running_fleet() }
}

fn empty_clusters() -> ! {
    println!("Starting three clusters ...");
    let terminal = Terminal::on_empty_clusters();
    let set_up = terminal.set_up();
    println!("\nThe clusters host, eu-1 and us-1 are up. In another terminal:\n\n  {set_up}\n\n{NO_NODES}");
    wait_for_ctrl_c()
}

fn running_fleet() -> ! {
    println!("Starting a host, three members and fedsync ...");
    let (fleet, daemon) = fleet::start(&["--helm", &Program::Helm4.path().to_string_lossy()]);
    let manifest = fleet.write_file("shop.yaml", fleet::SHOP.as_bytes());
    fleet.apply_source(yaml_documents(fleet::SHOP).remove(0)).wait_ready();

    let (members, host) = (fleet.members(), fleet.host.clone());
    let links = [&host].into_iter().chain(&members);
    let mut terminal = Terminal::new(&Vec::from_iter(links.map(|link| (&*link.name, link.within("shop")))));
    terminal.dir.clone_from(&fleet.dir);
    // The same config in block style, so that the guides' snippets can be added to it.
    fleet.write_file("config.yaml", serde_saphyr::to_string(&fleet.config()).expect("JSON is YAML").as_bytes());

    let ui = Ui::start(fleet.as_admin(fedsync()), &[]);

    println!(
        r#"
The fleet is up, with an app in the namespace shop. In another terminal:

  {set_up}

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

{NO_NODES}"#,
        set_up = terminal.set_up(),
        page = ui.url,
        manifest = manifest.display(),
        config = fleet.config_path().display(),
        log = daemon.log_path().display(),
        address = daemon.address(),
    );
    while daemon.exit_status().is_none() {
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    println!("\nfedsync has ended; its log says why. The clusters and the page stay until Ctrl-C.");
    wait_for_ctrl_c()
}

fn wait_for_ctrl_c() -> ! {
    loop {
        std::thread::park();
    }
}
