//! Starts helm with limits, and with no way to fedsync's files or to the network where the kernel can see to that.

use std::{
    io,
    path::Path,
    process::{Child, Command},
    time::Duration,
};

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub memory: usize,
    pub cpu: Duration,
}

/// The child may read `folder`. It must wait for its standard input, since the limits are set after its start.
#[cfg(target_os = "linux")]
pub(super) fn spawn(command: &mut Command, folder: &Path, limits: Limits) -> io::Result<Child> {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    // Landlock binds the thread that asks for it, and its children, for good.
    let confined = || {
        confine(Path::new(command.get_program()), folder)?;
        command.spawn()
    };
    let spawned =
        std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, confined).map(|it| it.join()));
    let mut child = spawned?.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let all = [(Resource::Data, limits.memory as u64), (Resource::Cpu, limits.cpu.as_secs()), (Resource::Core, 0)];
    for (resource, most) in all {
        let limit = Rlimit { current: Some(most), maximum: Some(most) };
        match prlimit(Some(Pid::from_child(&child)), resource, limit) {
            // It has a lower limit already, or has ended.
            Ok(_) | Err(rustix::io::Errno::PERM | rustix::io::Errno::SRCH) => {}
            Err(error) => return child.kill().and_then(|()| child.wait()).and(Err(error.into())),
        }
    }
    Ok(child)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn spawn(command: &mut Command, _: &Path, _: Limits) -> io::Result<Child> {
    command.spawn()
}

/// A kernel without Landlock does nothing here. The check of schemas has closed the one known way out anyway.
#[cfg(target_os = "linux")]
fn confine(program: &Path, folder: &Path) -> io::Result<()> {
    use std::io::Read;

    use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};

    // A script, such as a version manager's, may need anything, and is the operator's own choice.
    let mut start = [0; 2];
    if std::fs::File::open(program)?.read_exact(&mut start).is_ok() && start == *b"#!" {
        return Ok(());
    }
    let libraries = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/nix/store", "/dev/urandom"];
    let readable = libraries.iter().map(Path::new).chain([program, folder]);
    let restrict = || {
        Ruleset::default()
            .handle_access(AccessFs::from_all(ABI::V4))?
            .handle_access(AccessNet::from_all(ABI::V4))?
            .create()?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(ABI::V4)))?
            .restrict_self()
    };
    restrict().map(drop).map_err(io::Error::other)
}
