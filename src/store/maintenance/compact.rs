//! Compacts a table's pieces into its outgoing file.

use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::DateTime;

use super::Round;
use crate::store::manifest::Outgoing;
use crate::store::media::DataFile;
use crate::store::parquet::ParquetWriter;
use crate::tables::Table;

/// A stop finishes a file of at least this size, which frees its local copy. A smaller one goes on growing after the
/// next start, so that many short runs do not leave many small files.
const WORTH_FINISHING: u64 = 1 << 20;

impl Round<'_> {
    pub(super) fn compact(&self, table: Table) -> Result<()> {
        loop {
            self.finish_if_old(table);
            let manifest = self.store.manifest();
            let files = manifest.files(table);
            let growing = files.outgoing.last().filter(|last| !last.finished && !last.file.is_damaged());
            let mut size = growing.map_or(0, |growing| growing.file.size());
            let mut pieces = Vec::new();
            for piece in files.pieces.iter().filter(|piece| !piece.is_damaged()) {
                pieces.push(piece);
                size += piece.size();
                if size >= self.file_size() {
                    break;
                }
            }
            if pieces.is_empty() || (!self.due && size < self.file_size()) {
                break;
            }

            let inputs: Vec<_> = growing.map(|growing| &growing.file).into_iter().chain(pieces).collect();
            let file = self.join(table, &inputs).with_context(|| format!("cannot compact {}", table.name()))?;
            let outgoing = Outgoing {
                name: growing.map_or_else(|| new_name(&file), |growing| growing.name.clone()),
                started: growing.map_or(manifest.now, |growing| growing.started),
                finished: size >= self.file_size(),
                published: false,
                file,
            };
            self.store.edit(|manifest| {
                inputs.iter().for_each(|input| manifest.remove_local(input));
                manifest.files_mut(table).outgoing.push(outgoing);
            });
        }
        if self.draining {
            self.finish_if(table, |growing| growing.file.size() >= WORTH_FINISHING);
        }
        Ok(())
    }

    fn finish_if_old(&self, table: Table) {
        let now = self.read(|manifest| manifest.now);
        self.finish_if(table, |growing| growing.started + self.file_period(table) <= now);
    }

    fn finish_if(&self, table: Table, is_done: impl Fn(&Outgoing) -> bool) {
        if self
            .read(|manifest| manifest.files(table).outgoing.last().is_some_and(|last| !last.finished && is_done(last)))
        {
            self.store.edit(|manifest| {
                // Published once more, since the local copy is about to go and the other may have come to harm.
                for growing in manifest.files_mut(table).outgoing.iter_mut().filter(|file| !file.finished) {
                    (growing.finished, growing.published) = (true, false);
                }
            });
        }
    }

    fn join(&self, table: Table, inputs: &[&Arc<DataFile>]) -> Result<Arc<DataFile>> {
        if let [only] = inputs {
            return Ok(Arc::clone(only));
        }
        let mut writer = ParquetWriter::create(&self.store.media, table)?;
        inputs.iter().try_for_each(|input| writer.append(input))?;
        writer.finish(inputs.iter().map(|input| input.contents.arrived_by).max().unwrap_or_default())
    }
}

/// Sorts by when the file was begun. The random part keeps a second data directory from overwriting it.
fn new_name(file: &DataFile) -> String {
    let begun = DateTime::from_timestamp_nanos(file.contents.extent.last_observed()).format("%Y-%m-%dT%H%M%SZ");
    format!("tables/{}/{begun}-{:016x}.parquet", file.contents.table.name(), rand::random::<u64>())
}
