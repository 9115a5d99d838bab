//! The stored tables.
//!
//! A row is first held in memory. A checkpoint moves it to a local *open file*, where it can still be replaced. Once
//! it is final it is *sealed* into a local Parquet *piece*. Pieces are compacted into the table's *outgoing* file,
//! which is published under `tables/` each time that it has grown, and read from there once it is finished.
//!
//! Invariants:
//! - Every file is immutable and checksummed, and the [`Manifest`] says which ones count. Each step swaps its inputs
//!   for its outputs in one edit, so a [`Snapshot`] sees each row exactly once.
//! - A file is deleted only when no snapshot, and no manifest that a restart could load, lists it.
//! - `tables/` holds only final, committed rows, each in one file. A name is replaced only by a superset of itself, in
//!   one step, so other programs can read the folder at any time.

mod archive;
mod chunk;
mod directory;
mod extent;
mod figures;
mod maintenance;
mod manifest;
mod media;
mod open_file;
mod parquet;
mod router;
mod scan;
mod versions;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use parking_lot::Mutex;

pub use self::archive::{open_bucket, upload};
use self::chunk::Chunk;
use self::extent::Extent;
pub use self::figures::{Gauges, Usage};
use self::manifest::Manifest;
use self::media::Media;
use self::router::Router;
use crate::config::storage::StorageConfig;
use crate::health::Health;
use crate::tables::Table;
use crate::time::{Timestamp, Uptime};

/// The folder of the data directory that holds [`Store::checkpointed_files`].
pub const LOCAL_FOLDER: &str = "open";

/// New rows of one table.
pub struct Rows {
    pub table: Table,
    /// Has the table's columns.
    pub batch: RecordBatch,
    /// One for each row, from a counter. Rows that are replaced together share a version.
    pub versions: Vec<u64>,
    /// One for each row: from when its version will no longer be replaced.
    pub settles_at: Vec<Uptime>,
}

/// What readers see happen all at once.
#[derive(Default)]
pub struct Change {
    pub rows: Vec<Rows>,
    /// The versions whose rows are dead from now on, whether an earlier change brought them or this one.
    pub replaced: Vec<u64>,
    pub now: Uptime,
}

pub struct Store {
    config: StorageConfig,
    media: Arc<Media>,
    state: Mutex<State>,
    /// Held by `apply` and `checkpoint`, so that no row arrives while memory is being saved.
    writing: Mutex<()>,
    maintaining: Mutex<maintenance::Progress>,
    draining: AtomicBool,
}

struct State {
    manifest: Arc<Manifest>,
    memory: Vec<Chunk>,
    has_news: bool,
    /// The manifests that a restart could load, which keeps their files: the committed one, then any given out since.
    recoverable: Vec<Arc<Manifest>>,
}

impl Store {
    /// Opens exactly the state of `manifest`, and deletes the local files that it does not list.
    pub fn open(data_dir: &Path, config: &StorageConfig, manifest: Option<&[u8]>, health: Health) -> Result<Arc<Self>> {
        let media = Arc::new(Media::open(data_dir, config, health)?);
        let manifest = Arc::new(Manifest::load(manifest, &media)?);
        maintenance::report_losses(&manifest, &media);
        let state = State { recoverable: vec![manifest.clone()], manifest, memory: Vec::new(), has_news: false };
        Ok(Arc::new(Self {
            config: config.clone(),
            media,
            state: Mutex::new(state),
            writing: Mutex::default(),
            maintaining: Mutex::default(),
            draining: AtomicBool::new(false),
        }))
    }

    /// Shows the change to readers. It is not durable until the next checkpoint.
    pub fn apply(&self, change: Change) {
        let _writing = self.writing.lock();
        let chunks: Vec<_> = change.rows.into_iter().filter(|rows| rows.batch.num_rows() > 0).map(Chunk::new).collect();
        let mut state = self.state.lock();
        for chunk in chunks {
            chunk.add_to(&mut state.memory);
        }
        let manifest = Arc::make_mut(&mut state.manifest);
        manifest.now = manifest.now.max(change.now);
        manifest.dead.extend(change.replaced);
    }

    /// The memory held by rows that wait for a checkpoint.
    pub fn unsaved_bytes(&self) -> usize {
        self.state.lock().memory.iter().map(|chunk| chunk.batch.get_array_memory_size()).sum()
    }

    /// Makes all applied rows durable on local disk, and returns the manifest from which [`Store::open`] restores
    /// them. After an error they are still in memory, and the call can be repeated.
    pub fn checkpoint(&self) -> Result<Vec<u8>> {
        let _writing = self.writing.lock();
        let written = self.save_memory().inspect_err(|_| self.media.directory.sweep())?;
        let manifest = {
            let mut state = self.state.lock();
            let manifest = Arc::make_mut(&mut state.manifest);
            for (table, written) in written {
                manifest.files_mut(table).add(written);
            }
            let manifest = state.manifest.clone();
            state.memory.clear();
            state.has_news = false;
            state.recoverable.push(manifest.clone());
            manifest
        };
        // After the manifest is taken, so that this also covers the files that maintenance has added to it.
        self.media.directory.sync()?;
        manifest.encode()
    }

    fn save_memory(&self) -> Result<Vec<(Table, router::Written)>> {
        let Snapshot { manifest, memory, .. } = self.snapshot();
        let save = |table| {
            let chunks = || memory.iter().filter(|chunk| chunk.table == table);
            let settled = chunks().map(|chunk| chunk.settled_by(manifest.now)).sum::<chunk::Volume>();
            let mut router = Router::new(&self.media, table, &manifest, parquet::is_worth_a_group(table, settled));
            chunks().try_for_each(|chunk| router.push(&chunk.batch))?;
            Ok((table, router.finish(manifest.now)?))
        };
        Table::ALL.into_iter().map(save).collect()
    }

    /// The local files that the last checkpoint's manifest lists. No name is ever used for other bytes.
    pub fn checkpointed_files(&self) -> Vec<PathBuf> {
        let state = self.state.lock();
        let names = state.recoverable.last().into_iter().flat_map(|manifest| manifest.local_names());
        names.map(|name| self.media.directory.path(name)).collect()
    }

    /// Says that the last checkpoint's manifest is committed, so the files that only earlier ones list may go.
    pub fn committed(&self) {
        let mut state = self.state.lock();
        let superseded = state.recoverable.len() - 1;
        state.recoverable.drain(..superseded);
        drop(state);
        self.media.directory.sweep();
    }

    /// Whether maintenance has changed the manifest since the last checkpoint.
    pub fn has_news(&self) -> bool {
        self.state.lock().has_news
    }

    /// One round of sealing, compaction, retention and publishing. A step that fails does not hold up the others, is
    /// reported to [`Health`], and is tried again in the next round.
    pub fn maintain(&self, now: Timestamp) -> Result<()> {
        maintenance::run(self, &mut self.maintaining.lock(), now)
    }

    /// Makes maintenance publish all final rows without waiting for more. Before a stop, call this and then take
    /// turns at checkpoints and maintenance until there is no news.
    pub fn drain(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    pub fn snapshot(&self) -> Snapshot {
        let state = self.state.lock();
        Snapshot { media: self.media.clone(), manifest: state.manifest.clone(), memory: state.memory.clone().into() }
    }

    fn manifest(&self) -> Arc<Manifest> {
        self.state.lock().manifest.clone()
    }

    fn committed_manifest(&self) -> Arc<Manifest> {
        self.state.lock().recoverable[0].clone()
    }

    fn edit(&self, edit: impl FnOnce(&mut Manifest)) {
        let mut state = self.state.lock();
        edit(Arc::make_mut(&mut state.manifest));
        state.has_news = true;
    }
}

/// All tables at one moment. Its files stay on disk for as long as it lives.
#[derive(Clone)]
pub struct Snapshot {
    media: Arc<Media>,
    manifest: Arc<Manifest>,
    memory: Arc<[Chunk]>,
}

impl Snapshot {
    pub fn provider(&self, table: Table) -> Arc<dyn TableProvider> {
        Arc::new(scan::StoredTable { snapshot: self.clone(), table })
    }

    /// Replaced rows included.
    pub fn rows(&self, table: Table) -> usize {
        self.rows_where(table, |_| true)
    }

    fn rows_where(&self, table: Table, wanted: impl Fn(&Extent) -> bool) -> usize {
        let files = self.manifest.all_files().map(|file| &file.contents);
        let files = files.filter(|contents| contents.table == table && wanted(&contents.extent));
        let chunks = self.memory.iter().filter(|chunk| chunk.table == table && wanted(&chunk.extent));
        files.map(|contents| contents.volume.rows as usize).chain(chunks.map(|chunk| chunk.batch.num_rows())).sum()
    }
}
