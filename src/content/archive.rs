//! Reads and writes `.tar.gz` archives in memory. Nothing from an archive is ever put on a disk under its own name.

use std::{
    collections::BTreeMap,
    io::{self, Read},
};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use tar::{EntryType, Header};

use crate::{
    api::Reason,
    model::{Failure, Hash, printable},
    source::unavailable,
};

const MIB: usize = 1 << 20;
/// Bytes of an archive, compressed.
pub const ARCHIVE_LIMIT: usize = 32 * MIB;
/// Bytes of an archive once unpacked, counting those of archives inside it. Helm has the same limit.
pub const UNPACKED_LIMIT: usize = 100 * MIB;
/// A longer name is no real file's.
const NAME_LIMIT: usize = 1024;

/// By path, with no `.`, `..` or empty step.
#[derive(Default)]
pub struct Files(pub BTreeMap<String, Vec<u8>>);

/// How much more may be unpacked, and how much of that kept.
pub(super) struct Allowance {
    pub unpacked: usize,
    pub kept: usize,
}

impl Files {
    /// A whole archive.
    pub fn of(archive: &[u8]) -> Result<Self, Failure> {
        Self::unpack(archive, "", &mut Allowance { unpacked: UNPACKED_LIMIT, kept: UNPACKED_LIMIT })
    }

    /// The files at or below `path`, by their whole paths. All of the archive is checked.
    pub(super) fn unpack(archive: &[u8], path: &str, allowance: &mut Allowance) -> Result<Self, Failure> {
        let (mut files, limit) = (Self::default(), allowance.kept);
        walk(archive, &mut allowance.unpacked, |name, content| {
            // A link on the way to `path` would hide what lies there.
            let is_wanted = is_within(&name, path) || (content.is_none() && is_within(path, &name));
            match content {
                _ if !is_wanted => Ok(()),
                None => Err(refused(&name, "is a link; pack the file itself, as `tar --dereference` does")),
                Some((size, content)) => {
                    allowance.kept = allowance.kept.checked_sub(size + name.len()).ok_or_else(|| {
                        let cure = "name a smaller part with `path`, or raise fedsync's memory limit";
                        too_large(format!("the files take more than {} MiB; {cure}", limit / MIB))
                    })?;
                    let mut bytes = Vec::with_capacity(size);
                    content.read_to_end(&mut bytes).map_err(damaged)?;
                    files
                        .0
                        .insert(name.clone(), bytes)
                        .map_or(Ok(()), |_| Err(refused(&name, "is in the archive twice")))
                }
            }
        })?;
        Ok(files)
    }

    /// Equal files give equal bytes.
    pub fn pack(&self) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        for (path, content) in &self.0 {
            let mut header = Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(0);
            header.set_uid(0);
            header.set_gid(0);
            archive.append_data(&mut header, path, &content[..])?;
        }
        archive.into_inner()?.finish()
    }

    pub(super) fn digest(&self) -> Hash {
        Hash::of_parts(self.0.iter().flat_map(|(path, content)| [path.as_bytes(), content]))
    }
}

/// Whether the archive is whole and within the limits, and nothing in it leads out of it.
pub(super) fn check(archive: &[u8]) -> Result<(), Failure> {
    walk(archive, &mut UNPACKED_LIMIT.clone(), |_, _| Ok(()))
}

pub(super) fn check_size(archive: &[u8]) -> Result<(), Failure> {
    if archive.len() > ARCHIVE_LIMIT {
        return Err(too_large(format!("the archive is larger than {} MiB", ARCHIVE_LIMIT / MIB)));
    }
    Ok(())
}

/// `visit` gets each file with its size, and each link without.
fn walk(
    archive: &[u8],
    allowance: &mut usize,
    visit: impl FnMut(String, Option<(usize, &mut dyn Read)>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    check_size(archive)?;
    if !archive.starts_with(&[0x1f, 0x8b]) {
        return Err(unavailable("it is not a .tar.gz archive, or its first part is not first"));
    }
    let mut stream = MultiGzDecoder::new(archive).take(*allowance as u64 + 1);
    // Only the end of the stream has the checksum.
    let walked = entries(&mut stream, visit).and_then(|()| io::copy(&mut stream, &mut io::sink()).map_err(damaged));
    let exceeded = || too_large(format!("the archive unpacks to more than {} MiB", UNPACKED_LIMIT / MIB));
    *allowance = (stream.limit() as usize).checked_sub(1).ok_or_else(exceeded)?;
    // The reader stops at the first of the two empty blocks that end an archive, or else at a cut between two files.
    if walked? == 0 { Err(damaged(io::ErrorKind::UnexpectedEof.into())) } else { Ok(()) }
}

fn entries(
    stream: impl Read,
    mut visit: impl FnMut(String, Option<(usize, &mut dyn Read)>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    for entry in tar::Archive::new(stream).entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let written = String::from_utf8_lossy(&entry.path_bytes()[..]).into_owned();
        let name = resolve("", &written).ok_or_else(|| refused(&written, "leads out of the archive"))?;
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous => {
                let size = entry.size().min(UNPACKED_LIMIT as u64 + 1) as usize;
                visit(name, Some((size, &mut entry)))?
            }
            kind @ (EntryType::Symlink | EntryType::Link) => {
                let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
                let folder = name.rsplit_once('/').filter(|_| kind == EntryType::Symlink).map_or("", |it| it.0);
                resolve(folder, &target).ok_or_else(|| refused(&name, "is a link that leads out of the archive"))?;
                visit(name, None)?
            }
            EntryType::Directory | EntryType::XGlobalHeader => {}
            _ => return Err(refused(&name, "is neither a plain file nor a folder")),
        }
    }
    Ok(())
}

/// `path` as seen from `folder`; `None` if it leaves the archive. Helm takes a backslash for a slash.
fn resolve(folder: &str, path: &str) -> Option<String> {
    let is_absolute = path.starts_with(['/', '\\']) || path.get(1..3).is_some_and(|it| matches!(it, ":/" | ":\\"));
    if is_absolute || path.len() > NAME_LIMIT {
        return None;
    }
    let mut steps = Vec::new();
    for step in folder.split('/').chain(path.split(['/', '\\'])) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()?),
            step => steps.push(step),
        }
    }
    Some(steps.join("/"))
}

/// Whether `name` is `path` or lies below it.
fn is_within(name: &str, path: &str) -> bool {
    path.is_empty() || name.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The library's own words may quote the content.
fn damaged(_: io::Error) -> Failure {
    unavailable("the archive is cut short or damaged, or a part of it is missing, stale or out of order")
}

pub(super) fn refused(name: &str, why: &str) -> Failure {
    Failure::new(Reason::RenderFailed, format!("{} {why}", printable(name)))
}

pub(super) fn too_large(message: String) -> Failure {
    Failure::new(Reason::TooLarge, message)
}
