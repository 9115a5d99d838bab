//! The log's files. Each is named after its first position, starts with [`MAGIC`] and ends where the next one starts.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::Position;

/// Its last byte is the format's version.
pub const MAGIC: &[u8; 8] = b"QLENLOG\x01";

pub struct Segments {
    dir: PathBuf,
    bases: Mutex<BTreeSet<u64>>,
    end: AtomicU64,
    consumed: AtomicU64,
}

impl Segments {
    pub fn open(dir: PathBuf) -> anyhow::Result<Self> {
        std::fs::create_dir_all(&dir)?;
        File::open(dir.join(".."))?.sync_all()?;
        let mut bases = BTreeSet::new();
        for file in std::fs::read_dir(&dir)? {
            bases.extend(file?.file_name().to_str().and_then(|name| name.strip_suffix(".log")?.parse::<u64>().ok()));
        }
        let last = bases.last().copied();
        let segments = Self { dir, bases: Mutex::new(bases), end: AtomicU64::new(0), consumed: AtomicU64::new(0) };
        if let Some(base) = last {
            segments.set_end(Position(base + segments.adopt(base)?));
        }
        Ok(segments)
    }

    /// The length of the last segment of an earlier process, or 0 if it holds no record and so can be written anew.
    fn adopt(&self, base: u64) -> anyhow::Result<u64> {
        let mut file = File::open(self.path(base))?;
        let length = file.metadata()?.len();
        if length <= MAGIC.len() as u64 {
            return Ok(0);
        }
        let mut magic = [0; 8];
        file.read_exact(&mut magic)?;
        let newer = magic[..7] == MAGIC[..7] && magic[7] > MAGIC[7];
        anyhow::ensure!(!newer, "it has format {}, which needs a newer queuelens", magic[7]);
        // What a killed process wrote is about to be read, so it has to be as durable as the rest.
        file.sync_data()?;
        Ok(length)
    }

    pub fn path(&self, base: u64) -> PathBuf {
        self.dir.join(format!("{base:020}.log"))
    }

    /// A durable segment without records, open for appending.
    pub fn create(&self, base: u64) -> io::Result<File> {
        let mut file = File::options().create(true).append(true).open(self.path(base))?;
        file.set_len(0)?;
        file.write_all(MAGIC)?;
        file.sync_data()?;
        File::open(&self.dir)?.sync_all()?;
        self.bases.lock().insert(base);
        Ok(file)
    }

    /// The durable positions of the segment that holds `position`. Before the first, those of one that is gone.
    pub fn extent(&self, position: Position) -> Range<u64> {
        let end = self.end().0;
        let bases = self.bases.lock();
        let base = bases.range(..=position.0).next_back().copied().unwrap_or(0);
        base..bases.range(position.0 + 1..).next().map_or(end, |next| end.min(*next))
    }

    /// Removes the segments that end at or before `position`. The last always stays, since it tells where the log ends.
    pub fn release(&self, position: Position) -> io::Result<()> {
        let mut released: Vec<_> = self.bases.lock().range(..=position.0).copied().collect();
        released.pop();
        for base in released {
            match std::fs::remove_file(self.path(base)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => self.bases.lock().remove(&base),
            };
        }
        Ok(())
    }

    pub fn size(&self) -> u64 {
        self.bases.lock().first().map_or(0, |first| self.end().0.saturating_sub(*first))
    }

    pub fn end(&self) -> Position {
        Position(self.end.load(Ordering::Acquire))
    }

    pub fn set_end(&self, end: Position) {
        self.end.store(end.0, Ordering::Release);
    }

    pub fn consumed(&self) -> Position {
        Position(self.consumed.load(Ordering::Acquire))
    }

    pub fn set_consumed(&self, up_to: Position) {
        self.consumed.store(up_to.0, Ordering::Release);
    }
}
