//! What kubectl takes in a kubeconfig or the environment works for host and members, or is refused with its cure.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use fedsync_e2e::*;

use crate::reload_credentials::{credential, plugin, runs, settings, with_user};

/// A proxy that leads every CONNECT to one address, and remembers what it was asked for.
struct Tunnel {
    address: SocketAddr,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tunnel = Self { address: listener.local_addr().unwrap(), asked: Arc::default() };
        let asked = tunnel.asked.clone();
        let serve = move |mut client: TcpStream| -> io::Result<()> {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            asked.lock().unwrap().extend(head.into_iter().take(1));
            let server = TcpStream::connect(target)?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
                thread::spawn(move || {
                    io::copy(&mut from, &mut to).and_then(|_| to.shutdown(std::net::Shutdown::Write))
                });
            }
            Ok(())
        };
        thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(serve(client))));
        tunnel
    }
}

#[test]
fn proxies_are_chosen_as_kubectl_chooses_them() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let (general, own) = (Tunnel::to(a.proxy.address()), Tunnel::to(b.proxy.address()));
    let behind = |member: &Link, cluster: Value| {
        let mut kubeconfig = member.kubeconfig();
        let known = kubeconfig["clusters"][0]["cluster"].take();
        kubeconfig["clusters"][0]["cluster"] = merged(known, cluster);
        member.write_kubeconfig(&kubeconfig);
    };
    behind(&a, json!({"server": "https://a.invalid", "tls-server-name": "localhost"}));
    behind(&b, json!({"proxy-url": format!("http://{}", own.address)}));
    let _daemon = s.start_with(
        &[],
        &[("HTTPS_PROXY", &general.address.to_string()), ("NO_PROXY", &format!("{},", b.proxy.address()))],
    );
    s.federate("web", settings("v1")).wait_synced();
    assert!(general.asked.lock().unwrap().iter().all(|line| line.starts_with("CONNECT a.invalid:443 ")));
    assert!(!own.asked.lock().unwrap().is_empty());
}

#[test]
fn a_server_that_is_its_own_authority_is_refused_with_the_cure() {
    let s = Scenario::new(&["a"]);
    s.member("a").proxy.be_own_authority();
    s.member("a").save_kubeconfig();
    let _daemon = s.start();
    assert_contains(&s.wait_member_down("a", "Unreachable").to_string(), "CA:FALSE");
}

#[test]
fn the_host_s_plugin_is_run_again_when_its_token_is_refused() {
    let s = Scenario::new(&["a"]);
    let give = || s.write_file("credential", credential(json!({"token": s.host.identity.token()})).as_bytes());
    give();
    s.host.write_kubeconfig(&with_user(&s.host, plugin(&s, "login", "cat credential")));
    let _daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_synced();
    assert_eq!(runs(&s, "login"), 1);

    let old = format!("Bearer {}", s.host.identity.token());
    s.host.identity.rotate_token();
    give();
    s.host.proxy.refuse(move |request| request.header("authorization") == old, 401, "Unauthorized", "Unauthorized");
    web.edit(settings("v2"));
    web.wait_synced();
}

#[test]
fn the_host_s_files_are_followed_but_never_to_another_server() {
    let s = Scenario::new(&["a"]);
    let give = || s.write_file("token", format!("{}\n", s.host.identity.token()).as_bytes());
    give();
    s.host.write_kubeconfig(&with_user(&s.host, json!({"tokenFile": "token"})));
    let daemon = s.start();
    let web = s.federate("web", settings("v1"));
    s.host.identity.rotate_token();
    give();
    daemon.wait_log("loaded new credentials");

    s.host.write_kubeconfig(&merged(s.host.kubeconfig(), json!({"clusters": [
        {"name": s.host.kubeconfig()["clusters"][0]["name"], "cluster": s.member("a").kubeconfig()["clusters"][0]["cluster"]},
    ]})));
    daemon.wait_log("now names another server");
    s.host.proxy.drop_connections();
    web.edit(settings("v2"));
    web.wait_synced();
}

#[test]
fn a_plugin_has_the_terminal_if_there_is_one() {
    let s = Scenario::new(&[]);
    let reply = credential(json!({"token": s.host.identity.token()}));
    let script = format!(r#"echo 'Your code?' >&2; read code; test "$code" = 1234 && echo '{reply}'"#);
    s.host.write_kubeconfig(&with_user(&s.host, plugin(&s, "login", &script)));
    let kubeconfig = s.host.kubeconfig_path.to_str().unwrap();

    let command = format!("{} status --kubeconfig {kubeconfig}", fedsync_binary().display());
    let mut on_terminal = s.as_admin(Command::new("script"));
    assert_contains(&run_with_input(on_terminal.args(["-qec", &command, "/dev/null"]), b"1234\n").ok(), "Your code?");

    let error = s.cli(&["status", "--kubeconfig", kubeconfig]).err();
    assert!(error.contains("exit status: 1") && !error.contains("Your code?"), "{error}");
}
