//! Finds the programs that the harness runs, and installs those that are missing.
//!
//! The order is `KUBEBUILDER_ASSETS`, `PATH`, the cache. micromamba fills the cache, or apt for
//! what conda-forge lacks. Without those, the project's own release does.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use crate::{lock, process};

/// A program that the harness can provide.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
#[allow(missing_docs)]
pub enum Program {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    Kubectl,
    Helm3,
    Helm4,
    Registry,
    Prometheus,
    Promtool,
    Shellcheck,
    Actionlint,
    CargoDeny,
    Lua,
}

/// A pinned version, as a conda-forge package and as a release by its makers.
struct Package<'a> {
    name: &'static str,
    version: &'a str,
    /// For a program that conda-forge lacks: the Debian packages that may hold it, in any version.
    debian: &'static [&'static str],
    release: Option<Release>,
}

/// Addresses with `{program}`, `{version}`, `{os}`, `{arch}` and Rust's `{target}` to fill in.
struct Release {
    file: &'static str,
    checksums: &'static str,
    /// Where the program is in the file, if that is an archive.
    member: Option<&'static str>,
}

const KUBERNETES_RELEASE: Option<Release> = Some(Release {
    file: "https://dl.k8s.io/release/v{version}/bin/{os}/{arch}/{program}",
    checksums: "https://dl.k8s.io/release/v{version}/bin/{os}/{arch}/{program}.sha256",
    member: None,
});
const HELM_RELEASE: Option<Release> = Some(Release {
    file: "https://get.helm.sh/helm-v{version}-{os}-{arch}.tar.gz",
    checksums: "https://get.helm.sh/helm-v{version}-{os}-{arch}.tar.gz.sha256sum",
    member: Some("{os}-{arch}/helm"),
});

/// The releases that a minor version stands for: the oldest that the charts allow, and the default.
const KUBERNETES: [&str; 2] = ["1.29.4", "1.34.3"];

const SERVER: Package =
    Package { name: "kubernetes-server", version: KUBERNETES[1], debian: &[], release: KUBERNETES_RELEASE };
const CLIENT: Package = Package { name: "kubernetes-client", ..SERVER };
const HELM_3: Package = Package { name: "kubernetes-helm", version: "3.19.0", debian: &[], release: HELM_RELEASE };
const HELM_4: Package = Package { version: "4.2.0", ..HELM_3 };
const ETCD: Package = Package {
    name: "etcd",
    version: "3.4.16",
    debian: &[],
    release: Some(Release {
        file: "https://github.com/etcd-io/etcd/releases/download/v{version}/etcd-v{version}-{os}-{arch}.tar.gz",
        checksums: "https://github.com/etcd-io/etcd/releases/download/v{version}/SHA256SUMS",
        member: Some("etcd-v{version}-{os}-{arch}/etcd"),
    }),
};
const PROMETHEUS: Package = Package {
    name: "prometheus",
    version: "2.34.0",
    debian: &[],
    release: Some(Release {
        file: "https://github.com/prometheus/prometheus/releases/download/v{version}/prometheus-{version}.{os}-{arch}.tar.gz",
        checksums: "https://github.com/prometheus/prometheus/releases/download/v{version}/sha256sums.txt",
        member: Some("prometheus-{version}.{os}-{arch}/{program}"),
    }),
};
/// conda-forge's package holds only the server.
const PROMTOOL: Package = Package { debian: &["promtool", "prometheus"], ..PROMETHEUS };
/// The CNCF's Distribution, which serves OCI artifacts. conda-forge lacks it.
const REGISTRY: Package = Package { name: "distribution", version: "2.8", debian: &["docker-registry"], release: None };
/// Its releases come without checksums.
const SHELLCHECK: Package = Package { name: "shellcheck", version: "0.11.0", debian: &[], release: None };
const ACTIONLINT: Package = Package {
    name: "actionlint",
    version: "1.7.12",
    debian: &[],
    release: Some(Release {
        file: "https://github.com/rhysd/actionlint/releases/download/v{version}/actionlint_{version}_{os}_{arch}.tar.gz",
        checksums: "https://github.com/rhysd/actionlint/releases/download/v{version}/actionlint_{version}_checksums.txt",
        member: Some("actionlint"),
    }),
};
const CARGO_DENY: Package = Package {
    name: "cargo-deny",
    version: "0.19.0",
    debian: &[],
    release: Some(Release {
        file: "https://github.com/EmbarkStudios/cargo-deny/releases/download/{version}/cargo-deny-{version}-{target}.tar.gz",
        checksums: "https://github.com/EmbarkStudios/cargo-deny/releases/download/{version}/cargo-deny-{version}-{target}.tar.gz.sha256",
        member: Some("cargo-deny-{version}-{target}/cargo-deny"),
    }),
};
/// The version of the language in which Argo CD runs health checks. It is released as source only.
const LUA: Package = Package { name: "lua", version: "5.1.5", debian: &[], release: None };

impl Program {
    fn table(self) -> (&'static str, Package<'static>) {
        match self {
            Self::Etcd => ("etcd", ETCD),
            Self::KubeApiserver => ("kube-apiserver", SERVER),
            Self::KubeControllerManager => ("kube-controller-manager", SERVER),
            Self::Kubectl => ("kubectl", CLIENT),
            Self::Helm3 => ("helm", HELM_3),
            Self::Helm4 => ("helm", HELM_4),
            Self::Registry => ("docker-registry", REGISTRY),
            Self::Prometheus => ("prometheus", PROMETHEUS),
            Self::Promtool => ("promtool", PROMTOOL),
            Self::Shellcheck => ("shellcheck", SHELLCHECK),
            Self::Actionlint => ("actionlint", ACTIONLINT),
            Self::CargoDeny => ("cargo-deny", CARGO_DENY),
            Self::Lua => ("lua", LUA),
        }
    }

    fn is_of_kubernetes(self) -> bool {
        matches!(self, Self::KubeApiserver | Self::KubeControllerManager | Self::Kubectl)
    }

    /// Whether a program of the right name is also the right program, and of `kubernetes` if that is asked for.
    fn accepts(self, candidate: &Path, kubernetes: Option<&str>) -> bool {
        let prints = |arguments: &[&str]| {
            let output = process::isolated(candidate).args(arguments).output();
            output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
        };
        let names = |printed: &str, release: &str| printed.split_whitespace().any(|it| it == format!("v{release}"));
        match self {
            Self::Helm3 => prints(&["version", "--short"]).starts_with("v3."),
            Self::Helm4 => prints(&["version", "--short"]).starts_with("v4."),
            Self::Kubectl => {
                let printed = prints(&["version", "--client"]);
                // Google Cloud's wrapper asks the server for its version before every command.
                !printed.contains("dispatcher") && kubernetes.is_none_or(|release| names(&printed, release))
            }
            Self::KubeApiserver | Self::KubeControllerManager => {
                kubernetes.is_none_or(|release| names(&prints(&["--version"]), release))
            }
            _ => true,
        }
    }

    /// Where the program is. Installs it on first use, and panics if that fails.
    pub fn path(self) -> PathBuf {
        static FOUND: Mutex<BTreeMap<Program, PathBuf>> = Mutex::new(BTreeMap::new());
        let find =
            || Finder::from_env().and_then(|finder| finder.find(self)).unwrap_or_else(|error| panic!("{error:#}"));
        lock(&FOUND).entry(self).or_insert_with(find).clone()
    }

    /// A command that runs the program, cut off from the user's own clusters.
    pub fn command(self) -> Command {
        process::isolated(&self.path())
    }
}

/// The places to take programs from.
pub struct Finder {
    /// Directories to search first, in order. micromamba is looked for here too.
    pub search: Vec<PathBuf>,
    /// Where installed programs are kept.
    pub cache: PathBuf,
    /// Takes the place of `https://` in the addresses of releases.
    pub release_prefix: String,
    /// The version of Kubernetes that is asked for, as `1.29` or `1.29.4`. Without one, any that is found serves.
    pub kubernetes: Option<String>,
}

impl Finder {
    /// Reads `KUBEBUILDER_ASSETS`, `PATH`, `FEDSYNC_E2E_KUBERNETES` and the user's cache directory.
    pub fn from_env() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let mut search: Vec<PathBuf> = variable("KUBEBUILDER_ASSETS").map(PathBuf::from).into_iter().collect();
        search.extend(env::split_paths(&variable("PATH").unwrap_or_default()));
        let cache = variable("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(Path::new(&variable("HOME")?).join(".cache")))
            .context("neither XDG_CACHE_HOME nor HOME is set")?;
        let kubernetes = variable("FEDSYNC_E2E_KUBERNETES").map(|version| version.to_string_lossy().into_owned());
        Ok(Self { search, cache: cache.join("fedsync-e2e"), release_prefix: "https://".into(), kubernetes })
    }

    /// Finds or installs a program.
    pub fn find(&self, program: Program) -> Result<PathBuf> {
        let (name, package) = program.table();
        let kubernetes = self.kubernetes.as_deref().filter(|_| program.is_of_kubernetes());
        let kubernetes = kubernetes.map(kubernetes_release).transpose()?;
        if let Some(found) = self.candidates(name).find(|path| program.accepts(path, kubernetes)) {
            return Ok(found);
        }
        let package = Package { version: kubernetes.unwrap_or(package.version), ..package };
        self.cached(name, &package).with_context(|| {
            format!("cannot install {name} {}; put it on PATH or in KUBEBUILDER_ASSETS", package.version)
        })
    }

    fn candidates(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let paths = self.search.iter().map(move |dir| dir.join(name));
        paths.filter(|path| path.is_file()).filter_map(|path| std::path::absolute(path).ok())
    }

    fn cached(&self, name: &str, package: &Package) -> Result<PathBuf> {
        let home = self.cache.join(format!("{}-{}", package.name, package.version));
        fs::create_dir_all(&home).with_context(|| format!("cannot create {}", home.display()))?;
        let guard = File::create(home.join("lock"))?;
        guard.lock()?;

        // Only a finished installation gets this name, so an interrupted one is done again.
        let installed = home.join(name);
        if installed.is_file() {
            return Ok(installed);
        }
        eprintln!("installing {name} {} into {}", package.version, home.display());
        let micromamba = self.candidates("micromamba").next();
        if let Some(micromamba) = micromamba.filter(|_| package.debian.is_empty()) {
            install_with_micromamba(&micromamba, name, package, &home)?;
        } else if let Some(debian) = self.known_to_apt(package.debian) {
            unpack_from_debian(debian, name, &home)?;
        } else {
            self.install_release(name, package, &home)?;
        }
        Ok(installed)
    }

    fn known_to_apt<'a>(&self, packages: &[&'a str]) -> Option<&'a str> {
        let apt_cache = self.candidates("apt-cache").next()?;
        let known = |package: &&str| {
            succeed(Command::new(&apt_cache).args(["show", package])).is_ok_and(|entry| !entry.is_empty())
        };
        packages.iter().copied().find(known)
    }

    fn install_release(&self, name: &str, package: &Package, home: &Path) -> Result<()> {
        let release = package.release.as_ref().context("no package manager here has it, and no release is known")?;
        let system = if cfg!(target_os = "macos") { "apple-darwin" } else { "unknown-linux-musl" };
        let fill = |template: &str| {
            template
                .replace("https://", &self.release_prefix)
                .replace("{program}", name)
                .replace("{version}", package.version)
                .replace("{target}", &format!("{}-{system}", env::consts::ARCH))
                .replace("{os}", &env::consts::OS.replace("macos", "darwin"))
                .replace("{arch}", &env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"))
        };
        let work = tempfile::tempdir_in(home)?;
        let (address, mut file) = (fill(release.file), work.path().join("download"));
        let checksums = String::from_utf8(download(&fill(release.checksums))?)?;
        let content = download(&address)?;
        verify(&address, &content, &checksums)?;
        fs::write(&file, content)?;
        if let Some(member) = release.member.map(fill) {
            succeed(Command::new("tar").arg("-xzf").arg(&file).arg("-C").arg(work.path()).arg(&member))?;
            file = work.path().join(member);
        }
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;
        Ok(fs::rename(file, home.join(name))?)
    }
}

fn kubernetes_release(version: &str) -> Result<&str> {
    if version.split('.').map(|number| number.parse::<u16>().is_ok()).eq([true; 3]) {
        return Ok(version);
    }
    let known = KUBERNETES.into_iter().find(|release| release.rsplit_once('.').is_some_and(|it| it.0 == version));
    known.with_context(|| {
        format!("no release of Kubernetes {version:?} is pinned; name one in full, such as {}", KUBERNETES.join(" or "))
    })
}

fn install_with_micromamba(micromamba: &Path, name: &str, package: &Package, home: &Path) -> Result<()> {
    let (prefix, complete) = (home.join("conda"), home.join("conda-complete"));
    if !complete.exists() {
        let _ = fs::remove_dir_all(&prefix);
        succeed(
            Command::new(micromamba)
                .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
                .arg(&prefix)
                .arg(format!("{}={}", package.name, package.version)),
        )?;
        File::create(complete)?;
    }
    let program = Path::new("conda/bin").join(name);
    ensure!(home.join(&program).is_file(), "{} has no {name}", package.name);
    Ok(std::os::unix::fs::symlink(program, home.join(name))?)
}

/// Unpacks and does not install, which would need root and start the package's services.
fn unpack_from_debian(package: &str, name: &str, home: &Path) -> Result<()> {
    let work = tempfile::tempdir_in(home)?;
    succeed(Command::new("apt-get").args(["download", package]).current_dir(&work))?;
    let archive = fs::read_dir(&work)?.next().context("apt-get left no file")??;
    succeed(Command::new("dpkg-deb").arg("--extract").arg(archive.path()).arg(work.path().join("root")))?;
    Ok(fs::rename(work.path().join("root/usr/bin").join(name), home.join(name))?)
}

fn download(address: &str) -> Result<Vec<u8>> {
    succeed(Command::new("curl").args(["--fail", "--silent", "--show-error", "--location", "--retry", "2", address]))
        .with_context(|| format!("cannot download {address}"))
}

/// `checksums` is a bare digest, or lines of digest and file name.
fn verify(address: &str, content: &[u8], checksums: &str) -> Result<()> {
    let file = address.rsplit('/').next().unwrap_or(address);
    let published = checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digest = words.next()?;
        words.next().is_none_or(|name| name.trim_start_matches('*') == file).then_some(digest)
    });
    let published = published.with_context(|| format!("no checksum is published for {file}"))?;
    let actual = format!("{:x}", Sha256::digest(content));
    ensure!(actual == published, "the checksum of {file} is {actual}, but {published} is published");
    Ok(())
}

fn succeed(command: &mut Command) -> Result<Vec<u8>> {
    let name = command.get_program().display().to_string();
    let output =
        process::supervised(command).stdin(Stdio::null()).output().with_context(|| format!("cannot run {name}"))?;
    if !output.status.success() {
        bail!("{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(output.stdout)
}
