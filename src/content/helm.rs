//! Runs `helm template` once, on a local copy of a chart.

use std::{
    io::{self, Read, Write},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use regex::Regex;
use serde_json::Value;

use super::sandbox::{self, Limits};
use crate::{
    api::Reason,
    model::{Apis, Failure},
    render::Chart,
    runtime::as_yaml,
    source::unavailable,
};

/// Bytes that one run may print.
const OUTPUT_LIMIT: usize = 32 << 20;
/// The error of a template that includes itself has a thousand steps, and the cause comes last.
const ERRORS_LIMIT: u64 = 1 << 20;
/// A run may take this many times its CPU time, on a machine that is busy.
const PATIENCE: u32 = 10;
const POLL: Duration = Duration::from_millis(2);
/// How far ahead the second run's time zone is, so that a date in any format differs.
const ZONE_OFFSET: i32 = ((400 * 24 + 13) * 60 + 1) * 60 + 1;

/// Where helm's error says that it arose. Only the start counts, since the chart writes the rest.
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:template: |(?:execution|parse) error at \(|YAML parse error on )?([\w.-]+/[\w./-]+(?::\d+)?)")
        .expect("the pattern is valid")
});

// `--helm`. A doc comment here would become the help of each command.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Helm {
    /// The helm that renders charts [default: the one on PATH]
    #[arg(long = "helm", value_name = "PATH")]
    pub program: Option<PathBuf>,
}

pub(super) struct Run<'a> {
    pub chart: &'a Chart,
    pub values: &'a Value,
    pub apis: Option<&'a Apis>,
    pub limits: Limits,
    /// The run is ended once this is false.
    pub is_wanted: &'a (dyn Fn() -> bool + Sync),
}

impl Helm {
    /// It is looked for each time, so one that is installed later is found.
    pub fn find(&self) -> Result<PathBuf, Failure> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let name = self.program.as_deref().unwrap_or(Path::new("helm"));
        let is_bare = name.components().count() == 1;
        let on_path = std::env::split_paths(&path).filter(|_| is_bare).map(|folder| folder.join(name));
        let mut places = self.program.clone().into_iter().chain(on_path);
        places.find(|place| place.is_file()).and_then(|found| std::path::absolute(found).ok()).ok_or_else(|| {
            unavailable(match &self.program {
                Some(given) => format!("a chart needs helm, and --helm names {}, which is not a file", given.display()),
                None => "a chart needs helm, and there is none on PATH; install it, or name it with --helm".into(),
            })
        })
    }

    /// What helm prints. A run that `is_second` lives in another time zone.
    pub(super) fn template(&self, run: &Run<'_>, is_second: bool) -> Result<Vec<u8>, Failure> {
        let (program, started) = (self.find()?, Instant::now());
        let ended = execute(&program, run, is_second);
        let (status, output, errors) = ended.map_err(|error| unavailable(format!("cannot run helm: {error}")))?;
        let (Limits { memory, cpu }, errors) = (run.limits, String::from_utf8_lossy(&errors));
        let is_crash = |words| errors.lines().any(|line| line.starts_with("fatal error: ") && line.contains(words));
        let message = match status.signal() {
            _ if output.len() > OUTPUT_LIMIT => format!("the chart prints more than {} MiB", OUTPUT_LIMIT >> 20),
            _ if status.success() => return Ok(output),
            _ if is_crash("memory") || is_crash("stack overflow") || errors.contains("pthread_create failed") => {
                let cure = "if it does not loop, raise memoryBudget";
                format!("the chart needs more than {} MiB of memory to render; {cure}", memory >> 20)
            }
            Some(_) if started.elapsed() >= cpu => {
                format!("the chart takes more than {}s to render; does it loop?", cpu.as_secs())
            }
            Some(signal) => return Err(unavailable(format!("helm was ended by signal {signal}"))),
            None => cause(&errors, run.chart.is_secret()),
        };
        Err(Failure::new(Reason::RenderFailed, message))
    }
}

fn execute(program: &Path, run: &Run<'_>, is_second: bool) -> io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
    let (chart, folder) = (run.chart, tempfile::Builder::new().prefix("fedsync-").tempdir()?);
    std::fs::write(folder.path().join("chart.tgz"), &chart.package.archive)?;
    let mut command = Command::new(program);
    command.args(["template", &chart.release_name, "./chart.tgz", "--namespace", &chart.namespace]);
    // Values go through standard input, since anybody on the machine can read a command line.
    command.args(["--include-crds", "--values", "-"]);
    let version = run.apis.map(Apis::version).filter(|version| !version.is_empty());
    command.args(version.map(|version| format!("--kube-version={version}")));
    let served = run.apis.into_iter().flat_map(Apis::names).chain(chart.package.own_apis.iter().cloned());
    command.args(served.collect::<Vec<_>>().chunks(100).map(|names| format!("--api-versions={}", names.join(","))));

    command.current_dir(&folder).env_clear().env("HOME", folder.path());
    command.env("GOMAXPROCS", "1").env("GOMEMLIMIT", (run.limits.memory / 2).to_string());
    let zone = folder.path().join("zone");
    std::fs::write(&zone, time_zone(if is_second && chart.package.reads_clock { ZONE_OFFSET } else { 0 }))?;
    command.env("TZ", zone).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    supervise(sandbox::spawn(&mut command, folder.path(), run.limits)?, run)
}

fn supervise(mut child: Child, run: &Run<'_>) -> io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
    let (values, deadline) = (as_yaml(run.values), Instant::now() + run.limits.cpu * PATIENCE);
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    std::thread::scope(|scope| {
        // Helm may end before it has read them.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(&values)));
        // Past the limit the pipe closes, which ends helm.
        let output = scope.spawn(|| stdout.map(|pipe| read(pipe, OUTPUT_LIMIT as u64 + 1)));
        let errors = scope
            .spawn(|| stderr.map(|mut pipe| (read(&mut pipe, ERRORS_LIMIT), io::copy(&mut pipe, &mut io::sink())).0));
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if Instant::now() > deadline || !(run.is_wanted)() => child.kill()?,
                None => {}
            }
            std::thread::sleep(POLL);
        };
        let [output, errors] = [output, errors].map(|reader| reader.join().ok().flatten());
        Ok((status, output.transpose()?.unwrap_or_default(), errors.transpose()?.unwrap_or_default()))
    })
}

fn read(pipe: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}

/// Helm's error, without the warnings before it and the advice after it.
pub(super) fn cause(errors: &str, is_secret: bool) -> String {
    let start = errors.strip_prefix("Error: ").or_else(|| Some(errors.split_once("\nError: ")?.1)).unwrap_or(errors);
    let error = start.split("\nUse --debug").next().unwrap_or_default();
    const HIDDEN: &str = "its words are left out, since a Secret feeds the chart";
    match PLACE.captures(error) {
        _ if !is_secret => format!("helm: {}", error.split_whitespace().collect::<Vec<_>>().join(" ")),
        Some(place) => format!("helm fails at {}; {HIDDEN}", &place[1]),
        None if error.starts_with("values don't meet") => {
            // Only the first line comes before any value.
            let first = error.lines().nth(2).and_then(|line| line.strip_prefix("- at '")?.split_once("': "));
            let place = first.filter(|(path, _)| !path.is_empty()).map(|(path, _)| format!(" at {path}"));
            format!("the values do not meet values.schema.json{}; {HIDDEN}", place.unwrap_or_default())
        }
        None => format!("helm fails; {HIDDEN}"),
    }
}

/// A TZif file (RFC 8536) for a zone that is always `offset` seconds ahead of UTC.
fn time_zone(offset: i32) -> Vec<u8> {
    let counts = [0_u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    [&b"TZif"[..], &[0; 16], &counts, &offset.to_be_bytes(), &[0, 0], b"UTC\0"].concat()
}
