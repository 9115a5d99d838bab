//! The order in which a row group's rows are stored.
//!
//! Facts go by queue and then time, so that a zone is narrow in both. Spans go by trace, so that its ids compress to
//! one copy, and the traces by time.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, DictionaryArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat, interleave, take};
use datafusion::arrow::datatypes::{DataType, TimestampNanosecondType};
use datafusion::arrow::error::ArrowError;
use foldhash::HashMap;

use super::ZONE_ROWS;
use crate::store::chunk::Volume;
use crate::store::extent::LABELS;
use crate::tables::Table;

pub struct Order {
    /// Each row as (batch, row).
    places: Vec<(usize, usize)>,
    /// The same, counted through all batches.
    numbers: UInt32Array,
}

impl Order {
    pub fn of(table: Table, batches: &[RecordBatch]) -> Self {
        let key = if table == Table::Spans { "trace_id" } else { "queue" };
        let mut group_numbers = HashMap::<&str, u32>::default();
        let mut group_starts = Vec::<i64>::new();
        let mut rows = Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum());
        let mut places = Vec::with_capacity(rows.capacity());
        for (number, batch) in batches.iter().enumerate() {
            let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
            for (row, (key, time)) in batch[key].as_string::<i32>().iter().zip(times).enumerate() {
                let group = *group_numbers.entry(key.unwrap_or_default()).or_insert_with(|| {
                    group_starts.push(*time);
                    group_starts.len() as u32 - 1
                });
                group_starts[group as usize] = group_starts[group as usize].min(*time);
                rows.push((group, *time, places.len() as u32));
                places.push((number, row));
            }
        }
        let mut groups = Vec::from_iter(group_starts.iter().zip(0..));
        groups.sort_unstable();
        let mut ranks = vec![0; groups.len()];
        groups.into_iter().zip(0..).for_each(|((_, group), rank)| ranks[group] = rank);
        // One number compares faster than its three parts.
        let sortable = |&(group, time, number): &(u32, i64, u32)| {
            ranks[group as usize] << 96 | u128::from(time.abs_diff(i64::MIN)) << 32 | u128::from(number)
        };
        let mut rows: Vec<u128> = rows.iter().map(sortable).collect();
        rows.sort_unstable();
        let numbers = UInt32Array::from_iter_values(rows.into_iter().map(|row| row as u32));
        Self { places: numbers.values().iter().map(|number| places[*number as usize]).collect(), numbers }
    }

    pub fn rows(&self) -> usize {
        self.places.len()
    }

    /// One column in this order, a zone at a time. Each kind of column takes the way that copies least.
    pub fn zones<'a>(
        &'a self,
        batches: &'a [RecordBatch],
        column: usize,
    ) -> Result<impl Iterator<Item = Result<ArrayRef, ArrowError>> + 'a, ArrowError> {
        let parts = Vec::from_iter(batches.iter().map(|batch| batch.column(column).as_ref()));
        let is_long = parts.iter().map(|part| Volume::of_column(*part)).sum::<Volume>().has_long_values();
        let whole = (!is_long).then(|| concat(&parts)).transpose()?;
        // A zone's extent reads the labels as plain text.
        let is_label = LABELS.contains(&batches[0].schema_ref().field(column).name().as_str());
        Ok(self.places.chunks(ZONE_ROWS).enumerate().map(move |(zone, places)| {
            let numbers = self.numbers.slice(zone * ZONE_ROWS, places.len());
            match &whole {
                Some(whole) if *whole.data_type() == DataType::Utf8 && !is_label => {
                    Ok(Arc::new(DictionaryArray::try_new(numbers, whole.clone())?) as ArrayRef)
                }
                Some(whole) => take(whole, &numbers, None),
                None => interleave(&parts, places),
            }
        }))
    }
}
