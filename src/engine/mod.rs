//! Applies the log to the join and the sampler, and commits where they stand.
//!
//! The engine reads no clock and no config of its own: both come as records, so a replay reaches the same rows. A
//! checkpoint commits the log's position, the open jobs, the store's manifest and the spool's length as one.

mod figures;
mod runner;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use figures::Figures;
pub use runner::{Attachments, Runner};

use crate::config::Config;
use crate::config::storage::Retention;
use crate::forward::Spool;
use crate::health::Health;
use crate::join::{self, Join, Output};
use crate::log::{Entry, Position, Record};
use crate::sampling::{self, Policy, SpanWriter, Sweep, Sweeper};
use crate::state::{Changes, Disk, Drawer, Significance};
use crate::store::Store;
use crate::tables::Table;
use crate::time::Uptime;

const VANISH_CHECK: Duration = Duration::from_secs(10);
const CHECKPOINT_SLOT: (u64, u64) = (0, 0);

/// In the data directory.
pub const STATE_FILE: &str = "state.redb";

/// Keeps checkpoints somewhere beyond the data directory.
pub trait Keeper: Send + Sync {
    /// Commits `changes` to `disk`, and keeps them with the store's `files`. Until it succeeds, nothing is published
    /// or deleted on the strength of that checkpoint.
    fn commit(&self, disk: &Disk, changes: Changes, files: &[PathBuf]) -> Result<()>;

    /// Fails if the data directory may differ from what is kept.
    fn check(&self) -> Result<()>;
}

#[derive(Default, Serialize, Deserialize)]
struct Checkpoint {
    serial: u64,
    position: Position,
    spool: u64,
    next_version: u64,
    policy: String,
    manifest: Option<Vec<u8>>,
    join: join::Saved,
    sweeper: sampling::Saved,
}

/// A checkpoint failed before it changed anything, so it can simply be tried again.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct NothingLost(anyhow::Error);

pub struct Engine {
    disk: Arc<Disk>,
    store: Arc<Store>,
    spool: Option<Spool>,
    keeper: Option<Arc<dyn Keeper>>,
    retention: Retention,
    config: Config,
    policy: Policy,
    join: Join,
    sweeper: Sweeper,
    writer: SpanWriter,
    output: Output,
    serial: u64,
    /// The log's position after the last record applied, for whoever feeds it to keep.
    pub position: Position,
    next_vanish_check: Uptime,
}

impl Engine {
    /// Opens the state of the last checkpoint. Of `config`, only `[storage]` counts.
    pub fn open(data_dir: &Path, config: &Config, health: Health) -> Result<Self> {
        Self::open_with(data_dir, config, None, None, health)
    }

    fn open_with(
        data_dir: &Path,
        config: &Config,
        spool: Option<Spool>,
        keeper: Option<Arc<dyn Keeper>>,
        health: Health,
    ) -> Result<Self> {
        keeper.as_ref().map(|keeper| keeper.check()).transpose()?;
        std::fs::create_dir_all(data_dir).with_context(|| format!("cannot create {}", data_dir.display()))?;
        let disk = Arc::new(Disk::open(&data_dir.join(STATE_FILE), health.clone())?);
        let saved: Checkpoint = disk.value(Drawer::Checkpoint, CHECKPOINT_SLOT).unwrap_or_default();
        let (join, sweeper) = (Join::open(&disk, saved.join), Sweeper::open(&disk, saved.sweeper));
        disk.check()?;
        let store = Store::open(data_dir, &config.storage, saved.manifest.as_deref(), health)?;
        spool.as_ref().map(|spool| spool.rewind(saved.spool)).transpose()?;
        let policy_config = Config::parse(&saved.policy).context("cannot read the stored policy")?;
        Ok(Self {
            disk,
            store,
            writer: SpanWriter::new(spool.clone()),
            spool,
            keeper,
            retention: config.storage.retention.clone(),
            policy: Policy::new(&policy_config),
            config: policy_config,
            join,
            sweeper,
            output: Output::new(saved.next_version),
            serial: saved.serial,
            position: saved.position,
            next_vanish_check: Uptime::default(),
        })
    }

    pub fn store(&self) -> Arc<Store> {
        self.store.clone()
    }

    /// After an error the engine must be opened again.
    pub fn apply(&mut self, record: Record) -> Result<()> {
        if record.entry == Entry::Started {
            self.join.clock.wall = record.at;
        }
        let now = self.join.clock.advance(record.at);
        match record.entry {
            Entry::Spans { application, imported, request } => {
                let parcel = self.join.admit(&application, imported, request, &self.config.attributes, &self.policy);
                self.sweeper.push(now, self.join.take_woken(), parcel);
            }
            Entry::Configured(text) => {
                self.config = Config::parse(&text).context("cannot read a logged policy")?;
                self.policy = Policy::new(&self.config);
            }
            Entry::Tick | Entry::Started => {}
        }
        self.sweep().run(false);
        if now >= self.next_vanish_check {
            self.next_vanish_check = now + VANISH_CHECK;
            self.join.find_vanished().into_iter().for_each(|job| self.sweep().reconsider(job));
        }
        self.join.trim();
        self.disk.check()
    }

    fn sweep(&mut self) -> Sweep<'_> {
        let Self { sweeper, join, policy, config, writer, output, .. } = self;
        Sweep { sweeper, join, policy, prices: &config.prices, writer, output }
    }

    /// Sweeps the spans of the last few seconds without waiting for them to age, as before a stop.
    pub fn flush(&mut self) -> Result<()> {
        self.sweep().run(true);
        self.publish()
    }

    /// Shows all that has been applied to queries.
    pub fn publish(&mut self) -> Result<()> {
        self.sweep().refresh_stale();
        self.disk.check()?;
        self.store.apply(self.output.take(self.join.clock.now));
        Ok(())
    }

    /// Makes all that has been applied durable. After an error the engine must be opened again.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.join.close_abandoned();
        self.publish()?;
        let manifest = self.store.checkpoint().map_err(NothingLost)?;
        let spool = self.spool.as_ref().map(Spool::sync).transpose()?;
        let retention = |significance| match significance {
            Significance::SpanOnly => self.retention.of(Table::Spans),
            Significance::Fact => {
                Table::ALL.into_iter().map(|table| self.retention.of(table)).max().unwrap_or_default()
            }
        };
        let mut changes = Changes::default();
        self.serial += 1;
        let previous_spool =
            || self.disk.value::<Checkpoint>(Drawer::Checkpoint, CHECKPOINT_SLOT).map_or(0, |saved| saved.spool);
        let checkpoint = Checkpoint {
            serial: self.serial,
            position: self.position,
            spool: spool.unwrap_or_else(previous_spool),
            next_version: self.output.next_version,
            policy: self.config.policy_text().to_owned(),
            manifest: Some(manifest),
            join: self.join.save(self.serial, retention, &mut changes),
            sweeper: self.sweeper.save(&mut changes),
        };
        changes.put_value(Drawer::Checkpoint, CHECKPOINT_SLOT, &checkpoint);
        match &self.keeper {
            Some(keeper) => keeper.commit(&self.disk, changes, &self.store.checkpointed_files())?,
            None => self.disk.commit(changes)?,
        }
        self.store.committed();
        self.spool.iter().for_each(|spool| spool.committed(checkpoint.spool));
        Ok(())
    }

    pub fn sampling_counts(&self) -> sampling::Counts {
        self.sweeper.counts
    }

    pub fn join_counts(&self) -> join::Counts {
        self.join.counts
    }
}
