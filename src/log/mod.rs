//! The log: everything that the tables are a function of, in order and on disk.
//!
//! - A record is visible to readers, and acknowledged, only once it is synced.
//! - A position is never used twice. Each process writes segments of its own, so opening needs no scan.
//! - Bytes that fail their checksum are copied aside and reported, and reading goes on after them.

mod damage;
mod data_dir;
mod frame;
mod reader;
mod record;
mod segments;
#[cfg(test)]
mod tests;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Context;
use tokio::sync::{mpsc, oneshot};

pub use data_dir::{DataDir, InUse};
pub use record::{Entry, Position, Record, Sink, Source};

use crate::health::Health;
use damage::Damage;
use segments::Segments;
use writer::{Pending, Queued, Writer};

/// Its name in [`Health`] while it cannot be written.
pub const COMPONENT: &str = "log";

/// Why an entry may not be on disk. A later append can succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the log cannot be written: {0}")]
pub struct AppendError(Arc<str>);

pub struct Log {
    segments: Arc<Segments>,
    damage: Damage,
    queued: Arc<AtomicU64>,
    queue: mpsc::UnboundedSender<Pending>,
}

impl Log {
    /// Opens the log without writing to it. Let the reader say what it has [consumed](Source::consumed) before the
    /// first append, so that new records come after that even if the log has lost its end.
    pub fn open(data_dir: &Path, health: Health) -> anyhow::Result<Arc<Self>> {
        let dir = data_dir.join("log");
        let segments = Segments::open(dir.clone()).with_context(|| format!("cannot open the log in {}", dir.display()));
        let segments = Arc::new(segments?);
        let damage = Damage::new(dir.join("damaged"), health.clone());
        let (queue, pending) = mpsc::unbounded_channel();
        let writer = Writer::new(segments.clone(), damage.clone(), health);
        std::thread::Builder::new().name("log".into()).spawn(move || writer.run(pending))?;
        Ok(Arc::new(Self { segments, damage, queued: Arc::default(), queue }))
    }

    /// Returns once the entry is synced, with the position after it.
    pub async fn append(&self, entry: Entry) -> Result<Position, AppendError> {
        let stopped = || AppendError("its writer has stopped".into());
        let (done, result) = oneshot::channel();
        let _queued = Queued::count(&entry, &self.queued);
        self.queue.send(Pending { entry, done, _queued }).map_err(|_| stopped())?;
        result.await.map_err(|_| stopped())?
    }

    /// The bytes that wait to be written or consumed. Appends are not bounded: callers hold back on this.
    pub fn backlog(&self) -> u64 {
        self.segments.end().0.saturating_sub(self.segments.consumed().0) + self.queued.load(Ordering::Relaxed)
    }

    /// The bytes that its segments take.
    pub fn size(&self) -> u64 {
        self.segments.size()
    }

    /// Reports damage for as long as its copies have not been removed.
    pub fn review_damage(&self) {
        self.damage.review();
    }
}

#[async_trait::async_trait]
impl Sink for Log {
    async fn append(&self, entry: Entry) -> anyhow::Result<()> {
        Ok(Log::append(self, entry).await.map(drop)?)
    }

    fn backlog(&self) -> u64 {
        Log::backlog(self)
    }
}

impl Source for Log {
    fn end(&self) -> Position {
        self.segments.end()
    }

    fn read(&self, from: Position) -> anyhow::Result<Vec<(Record, Position)>> {
        reader::read(&self.segments, &self.damage, from)
    }

    fn consumed(&self, up_to: Position) {
        self.segments.set_consumed(up_to);
    }

    fn release(&self, position: Position) -> anyhow::Result<()> {
        self.segments.release(position).context("cannot remove a log segment")
    }
}
