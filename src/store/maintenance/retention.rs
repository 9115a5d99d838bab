//! Deletes the files that are past their retention, or over the cap.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;

use super::Round;
use crate::store::manifest::{Expired, Manifest};
use crate::store::media::{Contents, DataFile, Place};
use crate::time::{Timestamp, Uptime};

/// The component of `Health` that says when the cap cannot be kept.
const CAP: &str = "storage.max_size";

impl Round<'_> {
    pub(super) fn expire(&self) -> Result<()> {
        let manifest = self.store.manifest();
        let archived = manifest.archived.value.iter().filter_map(|file| match &file.place {
            Place::Archive(name) => Some((file, name)),
            Place::Local(_) => None,
        });
        let files = archived.chain(manifest.outgoing().map(|outgoing| (&outgoing.file, &outgoing.name)));
        let (mut doomed, mut kept): (Vec<_>, Vec<_>) =
            files.partition(|(file, _)| self.is_past_retention(&file.contents, manifest.now));

        if let Some(cap) = self.store.config.max_size {
            let mut size = total_size(&manifest) - doomed.iter().map(|(file, _)| file.size()).sum::<u64>();
            let spent = |file: &DataFile| self.share_of_retention_spent(&file.contents, manifest.now);
            kept.sort_by(|a, b| spent(b.0).total_cmp(&spent(a.0)));
            // Final rows shrink many times over when they are sealed, which this round does next.
            let shrinking = manifest.open_files().filter(|open| open.last_settles <= manifest.now);
            size -= shrinking.map(|open| open.file.size()).sum::<u64>();
            for (file, name) in kept {
                if size <= cap.0 {
                    break;
                }
                tracing::warn!("deleting {name} early, to stay within storage.max_size");
                size -= file.size();
                doomed.push((file, name));
            }
            match size > cap.0 {
                true => self.store.media.health.report(CAP, "the rows that have not settled yet take more than this"),
                false => self.store.media.health.clear(CAP),
            }
        }
        if doomed.is_empty() {
            return Ok(());
        }

        let gone: HashSet<_> = doomed.iter().map(|(file, _)| Arc::as_ptr(file)).collect();
        let archived = self.relist(|files| files.retain(|file| !gone.contains(&Arc::as_ptr(file))))?;
        self.store.edit(|manifest| {
            manifest.archived = archived;
            for (file, name) in doomed {
                manifest.remove_local(file);
                manifest.expired.push(Expired { name: name.clone(), users: Arc::downgrade(file) });
            }
        });
        Ok(())
    }

    /// Both clocks must agree, so that a wall clock which jumps ahead deletes nothing. A file from the wall clock's
    /// future was stamped during such a jump, and goes by uptime alone.
    fn is_past_retention(&self, contents: &Contents, now: Uptime) -> bool {
        let retention = self.store.config.retention.of(contents.table);
        let observed = Timestamp(contents.extent.last_observed());
        contents.arrived_by + retention <= now
            && (observed + retention <= self.wall_clock || observed > self.wall_clock)
    }

    /// Deleting by this shortens every table's retention by the same factor.
    fn share_of_retention_spent(&self, contents: &Contents, now: Uptime) -> f64 {
        let age = now.0.saturating_sub(contents.arrived_by.0);
        age as f64 / self.store.config.retention.of(contents.table).as_millis() as f64
    }

    /// Whether the tables are over the cap, so that final rows should be sealed without waiting.
    pub(super) fn is_cap_pressed(&self) -> bool {
        self.store.config.max_size.is_some_and(|cap| self.read(total_size) > cap.0)
    }

    pub(super) fn delete_expired(&self) -> Result<()> {
        let committed = self.store.committed_manifest();
        for expired in self.read(|manifest| manifest.expired.clone()) {
            if expired.users.strong_count() == 0 && committed.expired.iter().any(|known| known.name == expired.name) {
                self.store.media.archive.delete(&expired.name)?;
                self.store.edit(|manifest| manifest.expired.retain(|other| other.name != expired.name));
            }
        }
        Ok(())
    }
}

/// A growing file counts twice, for its copy under `tables/`.
fn total_size(manifest: &Manifest) -> u64 {
    let growing = manifest.outgoing().filter(|outgoing| !outgoing.finished).map(|outgoing| &outgoing.file);
    manifest.all_files().chain(growing).map(|file| file.size()).sum()
}
