//! The embedded store: drawers of checksummed blobs, changed by one atomic commit per checkpoint.
//!
//! Blobs hold many items each and mostly have growing keys, since random keys would rewrite a B-tree page for every
//! job. Their contents are postcard in LZ4, so a change to any stored type needs a new [`FORMAT`].

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use parking_lot::Mutex;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::health::Health;

const FORMAT: u32 = 1;
const FORMAT_KEY: Slot = (0, 0);
const CACHE_BYTES: usize = 8 << 20;

pub type Slot = (u64, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Drawer {
    Format,
    Checkpoint,
    JobPages,
    JobDirectories,
    TracePages,
    TraceDirectories,
    Unswept,
    HeldSpans,
    HeldIndex,
    Fingerprints,
    FingerprintExpiry,
}

impl Drawer {
    fn table(self) -> TableDefinition<'static, Slot, &'static [u8]> {
        TableDefinition::new(match self {
            Self::Format => "format",
            Self::Checkpoint => "checkpoint",
            Self::JobPages => "job_pages",
            Self::JobDirectories => "job_directories",
            Self::TracePages => "trace_pages",
            Self::TraceDirectories => "trace_directories",
            Self::Unswept => "unswept",
            Self::HeldSpans => "held_spans",
            Self::HeldIndex => "held_index",
            Self::Fingerprints => "fingerprints",
            Self::FingerprintExpiry => "fingerprint_expiry",
        })
    }
}

/// What one commit writes and deletes.
#[derive(Default, Serialize, Deserialize)]
pub struct Changes(Vec<(Drawer, Slot, Option<Vec<u8>>)>);

impl Changes {
    pub fn put(&mut self, drawer: Drawer, slot: Slot, blob: Vec<u8>) {
        let mut blob = lz4_flex::compress_prepend_size(&blob);
        let checksum = crc32fast::hash(&blob);
        blob.extend_from_slice(&checksum.to_le_bytes());
        self.0.push((drawer, slot, Some(blob)));
    }

    pub fn put_value(&mut self, drawer: Drawer, slot: Slot, value: &impl Serialize) {
        self.put(drawer, slot, encode(value, Vec::new()));
    }

    pub fn delete(&mut self, drawer: Drawer, slot: Slot) {
        self.0.push((drawer, slot, None));
    }

    /// Adds the changes of a later commit.
    pub fn append(&mut self, mut later: Self) {
        self.0.append(&mut later.0);
    }
}

pub fn encode(value: &impl Serialize, buffer: Vec<u8>) -> Vec<u8> {
    postcard::to_io(value, buffer).expect("stored types have known lengths, and a Vec takes any write")
}

pub struct Disk {
    database: Database,
    path: PathBuf,
    health: Health,
    /// Reads answer None when they fail, which keeps `Result` out of the join. The error waits here, and stops all
    /// that was worked out since from being published or committed.
    failure: Mutex<Option<anyhow::Error>>,
}

impl Disk {
    pub fn open(path: &Path, health: Health) -> anyhow::Result<Self> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(path);
        let database = database.with_context(|| format!("cannot open {}", path.display()))?;
        let disk = Self { database, path: path.to_owned(), health, failure: Mutex::default() };
        let format = disk.value::<u32>(Drawer::Format, FORMAT_KEY);
        disk.check()?;
        match format {
            Some(FORMAT) => {}
            Some(other) => bail!("{} has format {other}, and this version reads format {FORMAT}", path.display()),
            None => {
                let mut changes = Changes::default();
                changes.put_value(Drawer::Format, FORMAT_KEY, &FORMAT);
                disk.commit(changes)?;
            }
        }
        Ok(disk)
    }

    /// Between commits, a copy of this file is a copy of the state.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fails if a read has failed.
    pub fn check(&self) -> anyhow::Result<()> {
        match &*self.failure.lock() {
            Some(error) => bail!("cannot read {}: {error:#}", self.path.display()),
            None => Ok(()),
        }
    }

    /// Hands `visit` each blob in `slots`. One that it cannot decode, or whose checksum is wrong, is reported.
    pub fn scan(&self, drawer: Drawer, slots: RangeInclusive<Slot>, mut visit: impl FnMut(Slot, &[u8]) -> Option<()>) {
        let scan = || -> anyhow::Result<()> {
            let table = match self.database.begin_read()?.open_table(drawer.table()) {
                Err(TableError::TableDoesNotExist(_)) => return Ok(()),
                table => table?,
            };
            for item in table.range(slots)? {
                let (slot, blob) = item?;
                let intact =
                    blob.value().split_last_chunk().filter(|(blob, sum)| crc32fast::hash(blob).to_le_bytes() == **sum);
                if intact
                    .and_then(|(blob, _)| lz4_flex::decompress_size_prepended(blob).ok())
                    .and_then(|blob| visit(slot.value(), &blob))
                    .is_none()
                {
                    self.damaged(drawer)?;
                }
            }
            Ok(())
        };
        if let Err(error) = { scan }() {
            self.failure.lock().get_or_insert(error);
        }
    }

    fn damaged(&self, drawer: Drawer) -> anyhow::Result<()> {
        // Without the slot, since each new text is logged, and damage can span thousands.
        let place = format!("{} is damaged in {drawer:?}", self.path.display());
        if matches!(drawer, Drawer::Format | Drawer::Checkpoint) {
            bail!("{place}; restore the data directory from a backup");
        }
        let effect = "the jobs and spans remembered there cannot be joined to what arrives for them later";
        self.health.report("state", format!("{place}: {effect}"));
        Ok(())
    }

    pub fn scan_all(&self, drawer: Drawer, visit: impl FnMut(Slot, &[u8]) -> Option<()>) {
        self.scan(drawer, (0, 0)..=(u64::MAX, u64::MAX), visit);
    }

    pub fn read<T>(&self, drawer: Drawer, slot: Slot, decode: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
        let mut found = None;
        self.scan(drawer, slot..=slot, |_, blob| {
            found = Some(decode(blob)?);
            Some(())
        });
        found
    }

    pub fn value<T: DeserializeOwned>(&self, drawer: Drawer, slot: Slot) -> Option<T> {
        self.read(drawer, slot, |blob| postcard::from_bytes(blob).ok())
    }

    /// Once this returns, all of `changes` survive a crash. If it fails, all or none of them do.
    pub fn commit(&self, mut changes: Changes) -> anyhow::Result<()> {
        self.check()?;
        let mut commit = || -> anyhow::Result<()> {
            let mut transaction = self.database.begin_write()?;
            // Without this, the start after a crash would read the whole file.
            transaction.set_quick_repair(true);
            changes.0.sort_by_key(|(drawer, ..)| *drawer);
            for same_drawer in changes.0.chunk_by(|a, b| a.0 == b.0) {
                let mut table = transaction.open_table(same_drawer[0].0.table())?;
                for (_, slot, blob) in same_drawer {
                    match blob {
                        Some(blob) => drop(table.insert(slot, blob.as_slice())?),
                        None => drop(table.remove(slot)?),
                    }
                }
            }
            Ok(transaction.commit()?)
        };
        commit().with_context(|| format!("cannot write {}", self.path.display()))
    }
}
