//! Finding and installing the harness's programs, with releases served from loopback.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use fedsync_e2e::assets::Finder;
use fedsync_e2e::process::scratch_dir;
use fedsync_e2e::{Program, assert_contains, run};
use sha2::{Digest, Sha256};

const SCRIPT: &[u8] = b"#!/bin/sh\necho installed\n";

/// Serves files by the last part of their path, and records the paths that were asked for.
struct Releases {
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    asked: Arc<Mutex<Vec<String>>>,
    finder: Finder,
}

impl Releases {
    fn serve() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let releases = Self {
            files: Arc::default(),
            asked: Arc::default(),
            finder: Finder {
                search: Vec::new(),
                cache: scratch_dir("cache"),
                release_prefix: format!("http://{}/", listener.local_addr().unwrap()),
                kubernetes: None,
            },
        };
        let (files, asked) = (releases.files.clone(), releases.asked.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                asked.lock().unwrap().push(path.into());
                let file = files.lock().unwrap().get(path.rsplit('/').next().unwrap()).cloned();
                let (code, body) = file.map_or((404, Vec::new()), |body| (200, body));
                write!(stream, "HTTP/1.0 {code} \r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
                stream.write_all(&body).unwrap();
            }
        });
        releases
    }

    fn publish(&self, name: &str, content: impl Into<Vec<u8>>) {
        self.files.lock().unwrap().insert(name.into(), content.into());
    }

    fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }

    fn failure(&self, program: Program) -> String {
        format!("{:#}", self.finder.find(program).unwrap_err())
    }
}

fn digest(content: &[u8]) -> String {
    format!("{:x}", Sha256::digest(content))
}

fn platform() -> String {
    let os = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    format!("{os}-{arch}")
}

fn output_of(program: &Path) -> String {
    run(Command::new("sh").arg(program)).ok()
}

/// A directory with one program that prints `says`.
fn directory_with(name: &str, says: &str) -> PathBuf {
    let dir = scratch_dir("bin");
    // Written by a child: a file that this process has open while another test forks cannot be run.
    let script = r#"printf '#!/bin/sh\necho %s\n' "$2" > "$1"; chmod +x "$1""#;
    run(Command::new("sh").args(["-c", script, "sh"]).arg(dir.join(name)).arg(says)).ok();
    dir
}

#[test]
fn a_release_is_verified_and_downloaded_once() {
    let releases = Releases::serve();
    releases.publish("kube-apiserver", SCRIPT);
    releases.publish("kube-apiserver.sha256", digest(SCRIPT));

    let find = || releases.finder.find(Program::KubeApiserver).unwrap();
    let (first, second) = std::thread::scope(|scope| {
        let other = scope.spawn(find);
        (find(), other.join().unwrap())
    });

    assert_eq!(first, second);
    assert_eq!(output_of(&first), "installed\n");
    assert_eq!(fs::metadata(&first).unwrap().permissions().mode() & 0o111, 0o111);
    let address = format!("/dl.k8s.io/release/v1.34.3/bin/{}/kube-apiserver", platform().replace('-', "/"));
    assert_eq!(releases.asked(), [format!("{address}.sha256"), address]);
}

#[test]
fn an_archive_is_checked_against_its_own_line_and_unpacked() {
    let (work, folder) = (scratch_dir("archive"), format!("etcd-v3.4.16-{}", platform()));
    fs::create_dir(work.join(&folder)).unwrap();
    fs::write(work.join(&folder).join("etcd"), SCRIPT).unwrap();
    run(Command::new("tar").current_dir(&work).args(["-czf", "archive", &folder])).ok();
    let archive = fs::read(work.join("archive")).unwrap();

    let releases = Releases::serve();
    let other_line = format!("{}  etcd-v3.4.16-windows-amd64.zip\n", digest(b"other"));
    releases.publish(&format!("{folder}.tar.gz"), archive.clone());
    releases.publish("SHA256SUMS", other_line.clone());
    assert_contains(&releases.failure(Program::Etcd), "no checksum is published");

    releases.publish("SHA256SUMS", format!("{other_line}{}  {folder}.tar.gz\n", digest(&archive)));
    assert_eq!(output_of(&releases.finder.find(Program::Etcd).unwrap()), "installed\n");
}

#[test]
fn a_missing_or_damaged_release_is_refused_and_not_cached() {
    let releases = Releases::serve();
    let failure = releases.failure(Program::Kubectl);
    assert_contains(&failure, "cannot install kubectl 1.34.3");
    assert_contains(&failure, "404");

    releases.publish("kubectl.sha256", digest(SCRIPT));
    releases.publish("kubectl", "damaged");
    assert_contains(&releases.failure(Program::Kubectl), "the checksum of kubectl is");

    releases.publish("kubectl", SCRIPT);
    assert_eq!(output_of(&releases.finder.find(Program::Kubectl).unwrap()), "installed\n");
}

#[test]
fn programs_at_hand_are_taken_in_order_and_helm_by_its_version() {
    let mut releases = Releases::serve();
    let dirs = [("etcd", "first"), ("etcd", "second"), ("helm", "v4.0.1"), ("helm", "v3.15.0")];
    releases.finder.search = dirs.map(|(name, says)| directory_with(name, says)).into();

    for (program, says) in [(Program::Etcd, "first\n"), (Program::Helm3, "v3.15.0\n"), (Program::Helm4, "v4.0.1\n")] {
        assert_eq!(output_of(&releases.finder.find(program).unwrap()), says);
    }
    assert_eq!(releases.asked(), [""; 0]);
}

#[test]
fn a_version_of_kubernetes_that_is_asked_for_is_the_one_that_runs() {
    let mut releases = Releases::serve();
    releases.publish("kube-apiserver", SCRIPT);
    releases.publish("kube-apiserver.sha256", digest(SCRIPT));
    releases.finder.search = vec![directory_with("kube-apiserver", "Kubernetes v1.31.2")];
    let mut found = |version: &str| {
        releases.finder.kubernetes = Some(version.into());
        releases.finder.find(Program::KubeApiserver).map(|path| output_of(&path)).map_err(|error| error.to_string())
    };

    assert_eq!(found("1.31.2").unwrap(), "Kubernetes v1.31.2\n");
    assert_eq!(found("1.29").unwrap(), "installed\n");
    assert_contains(&found("1.31").unwrap_err(), "name one in full");
    assert_contains(&releases.asked()[1], "/release/v1.29.4/");
}
