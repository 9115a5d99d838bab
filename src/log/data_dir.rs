//! The data directory's lock and format version.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

const FORMAT: u32 = 1;

/// A process that was just killed holds its lock until the system has cleaned up after it.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("another queuelens is using {}; stop it, or choose another directory with --data-dir", .0.display())]
pub struct InUse(PathBuf);

/// A data directory of a format that this version reads. No other process can open it until this is dropped.
pub struct DataDir {
    _lock: File,
}

impl DataDir {
    /// Creates the directory if need be, for its owner's eyes only.
    pub fn open(path: &Path) -> Result<Self> {
        let unusable =
            || format!("cannot use {} as the data directory; name a writable one with --data-dir", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(unusable)?;
        let lock = File::options().create(true).append(true).open(path.join("lock")).with_context(unusable)?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::WouldBlock if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
                TryLockError::WouldBlock => return Err(InUse(path.to_owned()).into()),
                TryLockError::Error(error) => return Err(error).with_context(unusable),
            }
        }
        match std::fs::read_to_string(path.join("format")) {
            Ok(text) => check_format(path, &text)?,
            Err(error) if error.kind() == ErrorKind::NotFound => write_format(path).with_context(unusable)?,
            Err(error) => return Err(error).with_context(unusable),
        }
        Ok(Self { _lock: lock })
    }
}

fn check_format(path: &Path, text: &str) -> Result<()> {
    match text.trim().parse::<u32>() {
        Ok(FORMAT) => Ok(()),
        Ok(newer) if newer > FORMAT => bail!(
            "{} has format {newer}, and this version reads format {FORMAT}: upgrade queuelens, or restore a backup",
            path.display()
        ),
        _ => bail!("{} should hold a format version, such as {FORMAT}", path.join("format").display()),
    }
}

fn write_format(path: &Path) -> std::io::Result<()> {
    let draft = path.join("format.new");
    let mut file = File::create(&draft)?;
    writeln!(file, "{FORMAT}")?;
    file.sync_all()?;
    std::fs::rename(draft, path.join("format"))?;
    File::open(path)?.sync_all()?;
    // The directory itself may be new. Its parent need not be readable.
    File::open(path.join("..")).map_or(Ok(()), |parent| parent.sync_all())
}
