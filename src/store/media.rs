//! Reads data files wherever they are, and tells damage from a passing failure.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::archive::Archive;
use super::chunk::Volume;
use super::directory::{Directory, LocalName};
use super::extent::Extent;
use super::parquet::{FooterCache, FooterSlot};
use crate::config::storage::StorageConfig;
use crate::health::Health;
use crate::tables::Table;
use crate::time::{Timestamp, Uptime};

/// The component of [`Health`] under which damaged files are named.
pub const DAMAGE: &str = "damaged data";

/// An immutable file of rows.
#[derive(Serialize, Deserialize)]
pub struct DataFile {
    pub place: Place,
    pub contents: Contents,
    /// What a reader found wrong with it. From then on scans leave it out, and `Health` names it.
    #[serde(skip)]
    pub damage: Mutex<Option<String>>,
    #[serde(skip)]
    pub footer: FooterSlot,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Place {
    Local(LocalName),
    Archive(String),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Contents {
    pub table: Table,
    pub volume: Volume,
    pub extent: Extent,
    /// All its rows had arrived by then.
    pub arrived_by: Uptime,
    /// The end of the file, which has the checksums of the rest.
    pub tail: Section,
}

/// A stretch of a file.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Section {
    pub start: u64,
    pub end: u64,
    pub checksum: u32,
}

impl Section {
    pub fn new(start: u64, bytes: &[u8]) -> Self {
        Self { start, end: start + bytes.len() as u64, checksum: crc32fast::hash(bytes) }
    }

    pub fn ranges(self) -> Vec<Range<u64>> {
        std::iter::once(self.start..self.end).collect()
    }
}

impl DataFile {
    pub fn new(place: Place, contents: Contents) -> Self {
        Self { place, contents, damage: Mutex::default(), footer: FooterSlot::default() }
    }

    pub fn size(&self) -> u64 {
        self.contents.tail.end
    }

    pub fn is_damaged(&self) -> bool {
        self.damage.lock().is_some()
    }
}

pub struct Media {
    pub data_dir: PathBuf,
    pub directory: Directory,
    pub archive: Archive,
    pub footers: FooterCache,
    pub health: Health,
}

impl Media {
    pub fn open(data_dir: &Path, config: &StorageConfig, health: Health) -> Result<Self> {
        let data_dir = std::path::absolute(data_dir)?;
        let directory = Directory::open(data_dir.join(super::LOCAL_FOLDER))?;
        let archive = Archive::open(&data_dir, config)?;
        Ok(Self { data_dir, directory, archive, footers: FooterCache::default(), health })
    }

    pub fn describe(&self, file: &DataFile) -> String {
        match &file.place {
            Place::Local(name) => self.directory.path(name).display().to_string(),
            Place::Archive(name) => self.archive.describe(name),
        }
    }

    pub fn local_path(&self, file: &DataFile) -> Result<PathBuf> {
        match &file.place {
            Place::Local(name) => Ok(self.directory.path(name)),
            Place::Archive(_) => Err(anyhow!("{} is not a local file", self.describe(file))),
        }
    }

    /// The bytes are not yet checked.
    pub async fn read(&self, file: &DataFile, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let Place::Archive(name) = &file.place else { return self.read_local(file, ranges) };
        let lengths: Vec<_> = ranges.iter().map(|range| range.end - range.start).collect();
        let error = match self.archive.read(name, ranges).await {
            Ok(parts) if parts.iter().map(|part| part.len() as u64).eq(lengths) => return Ok(parts),
            Ok(_) => anyhow!("too few bytes came"),
            Err(error) => error,
        };
        Err(match self.archive.size(name).await {
            Ok(None) => self.condemn(file, "it is missing"),
            Ok(Some(size)) if size != file.size() => self.condemn(file, "its size has changed"),
            _ => error.context(format!("cannot read {}", self.describe(file))),
        })
    }

    pub fn read_local(&self, file: &DataFile, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        match read_ranges(&self.local_path(file)?, ranges) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(self.condemn(file, "it is missing")),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(self.condemn(file, "its size has changed")),
            other => other.with_context(|| format!("cannot read {}", self.describe(file))),
        }
    }

    pub fn check(&self, file: &DataFile, offset: u64, bytes: &[u8], checksum: u32) -> Result<()> {
        if crc32fast::hash(bytes) == checksum {
            return Ok(());
        }
        Err(self.condemn(file, &format!("bytes {offset} to {} fail their checksum", offset + bytes.len() as u64)))
    }

    fn condemn(&self, file: &DataFile, cause: &str) -> anyhow::Error {
        let Contents { table, volume, extent, .. } = file.contents;
        let (from, to) = extent.time();
        let damage = format!(
            "{} is damaged: {cause}. Queries now go without its {} rows of {}, from {} to {}",
            self.describe(file),
            volume.rows,
            table.name(),
            Timestamp(from),
            Timestamp(to),
        );
        // Reported first, so that no scan leaves the file out before it is named.
        self.health.report(DAMAGE, &damage);
        *file.damage.lock() = Some(damage.clone());
        anyhow!(damage)
    }
}

fn read_ranges(path: &Path, ranges: Vec<Range<u64>>) -> io::Result<Vec<Bytes>> {
    let file = File::open(path)?;
    let read = |range: Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes.into())
    };
    ranges.into_iter().map(read).collect()
}
