//! Which files make up the tables.
//!
//! Every checkpoint writes the manifest, so what grows with history or with the backlog is kept [`Aside`].
//!
//! Format 1: the format number, then [`Manifest`], both in postcard.

use std::io::Write;
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::archive::wait;
use super::directory::{Directory, LocalName};
use super::media::{DataFile, Media, Place};
use super::open_file::OpenFile;
use super::router::Written;
use super::versions::VersionSet;
use crate::tables::Table;
use crate::time::Uptime;

const FORMAT: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// The time of the last change.
    pub now: Uptime,
    /// When settled rows were last sealed for publishing.
    pub sealed_at: Uptime,
    /// `storage.url` when this was written.
    url: Option<String>,
    tables: [TableFiles; Table::ALL.len()],
    /// The finished Parquet files of all tables, oldest first.
    pub archived: Aside<Vec<Arc<DataFile>>>,
    pub dead: Dead,
    pub expired: Vec<Expired>,
    pub losses: Vec<Loss>,
}

/// The local files of a table, each list oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TableFiles {
    pub open: Vec<Arc<OpenFile>>,
    /// Parquet files that wait to be compacted into an outgoing one.
    pub pieces: Vec<Arc<DataFile>>,
    /// All but the last are finished, and wait to be published.
    pub outgoing: Vec<Outgoing>,
}

impl TableFiles {
    pub fn add(&mut self, written: Written) {
        self.open.extend(written.open);
        self.pieces.extend(written.piece);
    }
}

/// The local copy of a file under `tables/`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outgoing {
    pub file: Arc<DataFile>,
    pub name: String,
    pub started: Uptime,
    /// It will grow no more.
    pub finished: bool,
    /// `name` now holds exactly these bytes.
    pub published: bool,
}

/// A file under `tables/` that is yet to be deleted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Expired {
    pub name: String,
    /// Alive while a snapshot or a recoverable manifest lists the file.
    #[serde(skip)]
    pub users: Weak<DataFile>,
}

/// A damaged file that has been set aside.
#[derive(Clone, Serialize, Deserialize)]
pub struct Loss {
    /// Its name in `damaged/`.
    pub name: String,
    pub damage: String,
    /// Where under `tables/` a sound copy would be taken back.
    pub replacement: Option<Arc<DataFile>>,
}

/// The replaced versions that rows in memory or in open files may still carry.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Dead {
    pub older: Aside<VersionSet>,
    pub recent: Arc<VersionSet>,
}

impl Dead {
    pub fn extend(&mut self, versions: Vec<u64>) {
        if !versions.is_empty() {
            let recent = Arc::make_mut(&mut self.recent);
            versions.into_iter().for_each(|version| recent.insert(version));
        }
    }

    pub fn tester(&self) -> impl FnMut(u64) -> bool + '_ {
        let (mut older, mut recent) = (self.older.value.tester(), self.recent.tester());
        move |version| recent(version) || older(version)
    }

    pub fn may_overlap(&self, versions: &RangeInclusive<u64>) -> bool {
        self.recent.may_overlap(versions) || self.older.value.may_overlap(versions)
    }
}

/// A part of the manifest with a file of its own, written only when it changes. Nothing could be read without it, so
/// there are two copies.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(bound(serialize = "", deserialize = "T: Default"))]
pub struct Aside<T> {
    #[serde(skip)]
    pub value: Arc<T>,
    copies: Vec<LocalName>,
    checksum: u32,
}

impl<T: Serialize + DeserializeOwned> Aside<T> {
    pub fn save(directory: &Directory, stem: &str, value: T) -> Result<Self> {
        let bytes = postcard::to_stdvec(&value)?;
        let copy = |_| {
            let (name, mut file) = directory.create(stem, "list")?;
            let written = file.write_all(&bytes).and_then(|()| file.sync_all());
            written.with_context(|| format!("cannot write {}", directory.path(&name).display()))?;
            Ok(name)
        };
        let copies = (0..2).map(copy).collect::<Result<_>>()?;
        Ok(Self { value: Arc::new(value), copies, checksum: crc32fast::hash(&bytes) })
    }

    fn load(&mut self, directory: &Directory) -> Result<()> {
        let mut faults = Vec::new();
        for path in self.copies.iter().map(|name| directory.path(name)) {
            match std::fs::read(&path) {
                Ok(bytes) if crc32fast::hash(&bytes) == self.checksum => {
                    self.value = Arc::new(postcard::from_bytes(&bytes)?);
                    faults.iter().for_each(|fault| tracing::warn!("{fault}; its other copy is sound"));
                    return Ok(());
                }
                Ok(_) => faults.push(format!("{} fails its checksum", path.display())),
                Err(error) => faults.push(format!("cannot read {}: {error}", path.display())),
            }
        }
        ensure!(faults.is_empty(), "{}. Restore the data directory from a backup", faults.join(", and "));
        Ok(())
    }
}

impl Manifest {
    pub fn load(encoded: Option<&[u8]>, media: &Media) -> Result<Self> {
        let mut manifest = encoded.map(Self::decode).transpose()?.unwrap_or_default();
        manifest.archived.load(&media.directory)?;
        manifest.dead.older.load(&media.directory)?;
        if manifest.url.as_deref() != media.archive.url() {
            manifest.follow_move(media)?;
        }
        media.directory.keep_only(manifest.local_names())?;
        Ok(manifest)
    }

    fn decode(encoded: &[u8]) -> Result<Self> {
        let damaged = "the list of stored files is damaged";
        let (format, rest) = postcard::take_from_bytes::<u32>(encoded).context(damaged)?;
        ensure!(format == FORMAT, "the tables have format {format}, and this queuelens reads only format {FORMAT}");
        postcard::from_bytes(rest).context(damaged)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&(FORMAT, self))?)
    }

    /// Accepts a new `storage.url` only if the files have come along, or all of history would count as lost.
    fn follow_move(&mut self, media: &Media) -> Result<()> {
        if let Some(Place::Archive(name)) = self.archived.value.last().map(|file| &file.place)
            && wait(media.archive.size(name)).context("cannot reach the new storage.url")?.is_none()
        {
            bail!(
                "storage.url has changed, and {} is not there. Copy the folder `tables` over from {}, or change it back",
                media.archive.describe(name),
                self.url.as_deref().unwrap_or("the data directory"),
            );
        }
        self.url = media.archive.url().map(str::to_owned);
        self.tables.iter_mut().flat_map(|files| &mut files.outgoing).for_each(|outgoing| outgoing.published = false);
        Ok(())
    }

    pub fn local_names(&self) -> impl Iterator<Item = &LocalName> {
        let data = self.all_files().filter_map(|file| match &file.place {
            Place::Local(name) => Some(name),
            Place::Archive(_) => None,
        });
        data.chain(&self.archived.copies).chain(&self.dead.older.copies)
    }

    pub fn files(&self, table: Table) -> &TableFiles {
        &self.tables[table as usize]
    }

    pub fn files_mut(&mut self, table: Table) -> &mut TableFiles {
        &mut self.tables[table as usize]
    }

    pub fn open_files(&self) -> impl Iterator<Item = &Arc<OpenFile>> {
        self.tables.iter().flat_map(|files| &files.open)
    }

    pub fn outgoing(&self) -> impl Iterator<Item = &Outgoing> {
        self.tables.iter().flat_map(|files| &files.outgoing)
    }

    /// Oldest first.
    pub fn parquet_files(&self, table: Table) -> impl DoubleEndedIterator<Item = &Arc<DataFile>> {
        let files = self.files(table);
        let archived = self.archived.value.iter().filter(move |file| file.contents.table == table);
        archived.chain(files.outgoing.iter().map(|outgoing| &outgoing.file)).chain(&files.pieces)
    }

    pub fn all_files(&self) -> impl Iterator<Item = &Arc<DataFile>> {
        let parquet = Table::ALL.into_iter().flat_map(|table| self.parquet_files(table));
        parquet.chain(self.open_files().map(|open| &open.file))
    }

    /// Takes a local file out of whichever list has it.
    pub fn remove_local(&mut self, file: &Arc<DataFile>) {
        let files = self.files_mut(file.contents.table);
        files.open.retain(|open| !Arc::ptr_eq(&open.file, file));
        files.pieces.retain(|piece| !Arc::ptr_eq(piece, file));
        files.outgoing.retain(|outgoing| !Arc::ptr_eq(&outgoing.file, file));
    }
}
