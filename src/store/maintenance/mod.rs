//! The background work that keeps files few, small and within their retention.
//!
//! Rounds do not overlap, and only they remove files from the manifest, so a step can plan on one copy of it and then
//! edit the current one.

mod compact;
mod damage;
mod publish;
mod retention;
mod seal;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;

pub use self::damage::report_losses;
use super::Store;
use super::manifest::{Aside, Manifest};
use super::media::DataFile;
use crate::tables::Table;
use crate::time::Timestamp;

/// The component of `Health` under which failed rounds are reported.
const STORAGE: &str = "storage";

/// What maintenance remembers between rounds.
#[derive(Default)]
pub struct Progress {
    has_run: bool,
}

struct Round<'a> {
    store: &'a Store,
    wall_clock: Timestamp,
    /// All final rows are to be published now, however few.
    due: bool,
    draining: bool,
}

pub fn run(store: &Store, progress: &mut Progress, wall_clock: Timestamp) -> Result<()> {
    let draining = store.draining.load(Ordering::Relaxed);
    let mut round = Round { store, wall_clock, due: false, draining };
    let interval =
        Table::ALL.map(|table| round.file_period(table)).into_iter().fold(store.config.publish_interval.0, Ord::min);
    let (now, sealed_at) = round.read(|manifest| (manifest.now, manifest.sealed_at));
    if sealed_at + interval <= now {
        store.edit(|manifest| manifest.sealed_at = now);
    }
    round.due = sealed_at + interval <= now || draining || round.is_cap_pressed();

    // What frees space comes first, for the sake of a full disk.
    let mut outcomes = vec![round.expire(), round.purge()];
    for table in Table::ALL {
        outcomes.extend([round.seal(table), round.merge(table), round.compact(table)]);
    }
    outcomes.extend([round.delete_expired(), round.publish(), round.set_damage_aside()]);
    outcomes.push(round.review_losses(round.due || !progress.has_run));
    progress.has_run = true;
    store.media.directory.sweep();
    store.media.footers.tidy();

    let outcome: Result<()> = outcomes.into_iter().collect();
    match &outcome {
        Ok(()) => store.media.health.clear(STORAGE),
        Err(error) => store.media.health.report(STORAGE, error),
    }
    outcome
}

impl Round<'_> {
    fn read<T>(&self, read: impl FnOnce(&Manifest) -> T) -> T {
        read(&self.store.manifest())
    }

    /// How long one file takes rows. Retention deletes whole files, so this is how late it can be.
    fn file_period(&self, table: Table) -> Duration {
        (self.store.config.retention.of(table) / 7).min(Duration::from_secs(86_400))
    }

    /// The size at which a file is finished. The cap deletes whole files, so they must be small beside it.
    fn file_size(&self) -> u64 {
        self.store.config.max_size.map_or(u64::MAX, |cap| cap.0 / 32).min(64 << 20)
    }

    /// Saves a changed list of the finished files, for an edit to put in place.
    fn relist(&self, change: impl FnOnce(&mut Vec<Arc<DataFile>>)) -> Result<Aside<Vec<Arc<DataFile>>>> {
        let mut files = self.read(|manifest| manifest.archived.value.to_vec());
        change(&mut files);
        Aside::save(&self.store.media.directory, "files", files)
    }
}
