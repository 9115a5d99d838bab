//! Sends each live row to the kind of file that suits it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;

use super::chunk;
use super::manifest::Manifest;
use super::media::{DataFile, Media};
use super::open_file::{OpenFile, OpenFileWriter};
use super::parquet::ParquetWriter;
use crate::tables::Table;
use crate::time::Uptime;

/// Rows that settle within this time are filed apart from those that stay open for days, so that sealing the first
/// does not copy the second.
pub const SOON: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Sealed,
    Soon,
    Late,
    Dropped,
}

/// New files, all durable.
pub struct Written {
    pub open: Vec<Arc<OpenFile>>,
    pub piece: Option<Arc<DataFile>>,
}

pub struct Router<'a> {
    media: &'a Media,
    table: Table,
    manifest: &'a Manifest,
    /// Whether final rows go to Parquet, or stay in an open file for now.
    sealing: bool,
    piece: Option<ParquetWriter<'a>>,
    open: [(Route, Option<OpenFileWriter>); 2],
}

impl<'a> Router<'a> {
    pub fn new(media: &'a Media, table: Table, manifest: &'a Manifest, sealing: bool) -> Self {
        Self { media, table, manifest, sealing, piece: None, open: [(Route::Soon, None), (Route::Late, None)] }
    }

    /// Takes a batch with the hidden columns.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let failure = self.failure();
        self.route(batch).with_context(failure)
    }

    fn route(&mut self, batch: &RecordBatch) -> Result<()> {
        let now = self.manifest.now;
        let mut is_dead = self.manifest.dead.tester();
        let route = |(version, settles_at): (&u64, &u64)| match Uptime(*settles_at) {
            _ if is_dead(*version) => Route::Dropped,
            at if at <= now && self.sealing => Route::Sealed,
            at if at <= now + SOON => Route::Soon,
            _ => Route::Late,
        };
        let routes: Vec<_> = chunk::versions(batch).iter().zip(chunk::settles_at(batch)).map(route).collect();
        let bound_for = |route| {
            let chosen = BooleanBuffer::collect_bool(routes.len(), |row| routes[row] == route);
            routes.contains(&route).then(|| filter_record_batch(batch, &BooleanArray::new(chosen, None))).transpose()
        };

        if let Some(rows) = bound_for(Route::Sealed)? {
            let piece = match &mut self.piece {
                Some(piece) => piece,
                none => none.insert(ParquetWriter::create(self.media, self.table)?),
            };
            piece.push(rows.project(&Vec::from_iter(0..chunk::version_column(self.table)))?)?;
        }
        for (route, writer) in &mut self.open {
            let Some(rows) = bound_for(*route)? else { continue };
            match writer {
                Some(writer) => writer.push(rows)?,
                none => none.insert(OpenFileWriter::create(self.media, self.table)?).push(rows)?,
            }
        }
        Ok(())
    }

    pub fn finish(self, arrived_by: Uptime) -> Result<Written> {
        let failure = self.failure();
        let open = self.open.into_iter().filter_map(|(_, writer)| Some(writer?.finish(arrived_by)));
        Ok(Written {
            open: open.collect::<Result<_>>().with_context(failure)?,
            piece: self.piece.map(|piece| piece.finish(arrived_by)).transpose().with_context(failure)?,
        })
    }

    fn failure(&self) -> impl Fn() -> String + Copy + use<'a> {
        let (table, media) = (self.table, self.media);
        move || format!("cannot write rows of {} in {}", table.name(), media.data_dir.display())
    }
}
