//! Work on open files: sealing final rows, merging small files, and dropping replaced rows.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::Result;

use super::Round;
use crate::store::chunk::{self, Volume};
use crate::store::manifest::{Aside, Manifest};
use crate::store::open_file::{BLOCK, OpenFile};
use crate::store::router::{Router, SOON};
use crate::store::versions::VersionSet;
use crate::tables::Table;

/// Final rows are sealed without waiting once they make most of a row group.
const WORTH_SEALING: Volume = Volume { rows: 48_000, bytes: 48 << 20 };

/// The most that goes into one piece.
const LARGEST_PIECE: Volume = Volume { rows: 500_000, bytes: 512 << 20 };

/// Files of less than a block are merged once there are this many. Larger ones would be no faster to read for it.
const MERGE_COUNT: usize = 8;

/// A purge reads the version of every open row, so it waits for replacements in proportion to those.
const PURGE_SHARE: u64 = 8;
const LEAST_PURGE: u64 = 16_384;

impl Round<'_> {
    pub(super) fn seal(&self, table: Table) -> Result<()> {
        let manifest = self.store.manifest();
        let now = manifest.now;
        let is_ready = |open: &&Arc<OpenFile>| {
            // A file of long-lived rows is not copied for the sake of the first few that settle.
            let worth_splitting = open.last_settles <= now + SOON || open.first_settles + SOON <= now || self.draining;
            open.last_settles <= now || (self.due && open.first_settles <= now && worth_splitting)
        };
        let ready: Vec<_> = sound_files(&manifest, table).filter(is_ready).collect();
        if !self.due && !ready.iter().map(|open| open.volume()).sum::<Volume>().reaches(WORTH_SEALING) {
            return Ok(());
        }
        let mut volume = Volume::default();
        let ends_a_piece = |open: &&Arc<OpenFile>| {
            volume = volume + open.volume();
            volume.reaches(LARGEST_PIECE).then(|| volume = Volume::default()).is_some()
        };
        ready.split_inclusive(ends_a_piece).try_for_each(|inputs| self.rewrite(&manifest, table, inputs, true))
    }

    pub(super) fn merge(&self, table: Table) -> Result<()> {
        let manifest = self.store.manifest();
        let small = sound_files(&manifest, table).filter(|open| !open.volume().reaches(BLOCK));
        let (soon, late): (Vec<_>, Vec<_>) = small.partition(|open| open.last_settles <= manifest.now + SOON);
        for mut inputs in [soon, late].into_iter().filter(|inputs| inputs.len() >= MERGE_COUNT) {
            // A file that outweighs all smaller ones is left, so that a row is copied only a few times.
            inputs.sort_by_key(|open| Reverse(open.volume().rows));
            while inputs.len() > 2 && inputs[0].volume().rows > inputs[1..].iter().map(|open| open.volume().rows).sum()
            {
                inputs.remove(0);
            }
            inputs.sort_by_key(|open| open.file.contents.arrived_by);
            self.rewrite(&manifest, table, &inputs, false)?;
        }
        Ok(())
    }

    /// Rewrites the files that are mostly replaced rows, and forgets the replaced versions that no row carries.
    pub(super) fn purge(&self) -> Result<()> {
        let snapshot = self.store.snapshot();
        let (manifest, dead) = (&snapshot.manifest, &snapshot.manifest.dead);
        let open_rows: u64 = manifest.open_files().map(|open| open.volume().rows).sum();
        let is_due = self.due && !self.draining && !dead.recent.is_empty();
        if !is_due && dead.recent.count() < LEAST_PURGE.max(open_rows / PURGE_SHARE) {
            return Ok(());
        }

        let mut carried = VersionSet::default();
        let mut is_dead = dead.tester();
        let mut dead_among =
            |versions: &[u64]| Vec::from_iter(versions.iter().copied().filter(|version| is_dead(*version)));
        for chunk in snapshot.memory.iter() {
            dead_among(chunk::versions(&chunk.batch)).into_iter().for_each(|version| carried.insert(version));
        }
        // A damaged file counts too, and fails the purge until it has been set aside.
        for open in manifest.open_files().filter(|open| dead.may_overlap(&open.versions)) {
            let (media, table) = (&self.store.media, open.file.contents.table);
            let mut found = Vec::new();
            for block in open.blocks(media)? {
                found.extend(dead_among(chunk::numbers(&open.column(media, block, chunk::version_column(table))?)));
            }
            match found.len() as u64 {
                all if all == open.volume().rows => self.store.edit(|manifest| manifest.remove_local(&open.file)),
                most if most * 2 >= open.volume().rows => self.rewrite(manifest, table, &[open], false)?,
                _ => found.into_iter().for_each(|version| carried.insert(version)),
            }
        }

        let older = match carried.is_empty() {
            true => Aside::default(),
            false => Aside::save(&self.store.media.directory, "replaced", carried)?,
        };
        self.store.edit(|manifest| {
            manifest.dead.older = older;
            Arc::make_mut(&mut manifest.dead.recent).remove_all(&dead.recent);
        });
        Ok(())
    }

    /// Swaps open files for new files of their live rows.
    fn rewrite(&self, manifest: &Manifest, table: Table, inputs: &[&Arc<OpenFile>], sealing: bool) -> Result<()> {
        let media = &self.store.media;
        let mut router = Router::new(media, table, manifest, sealing);
        for open in inputs {
            for block in open.blocks(media)? {
                router.push(&open.batch(media, block)?)?;
            }
        }
        let written =
            router.finish(inputs.iter().map(|open| open.file.contents.arrived_by).max().unwrap_or_default())?;
        self.store.edit(|manifest| {
            inputs.iter().for_each(|open| manifest.remove_local(&open.file));
            manifest.files_mut(table).add(written);
        });
        Ok(())
    }
}

fn sound_files(manifest: &Manifest, table: Table) -> impl Iterator<Item = &Arc<OpenFile>> {
    manifest.files(table).open.iter().filter(|open| !open.file.is_damaged())
}
