//! Rows that may yet be replaced: a table's columns, then each row's version and when it settles.

use std::iter::Sum;
use std::ops::Add;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt64Array};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use super::Rows;
use super::extent::Extent;
use crate::tables::Table;
use crate::time::Uptime;

/// A builder leaves a batch of one row with room for this many, so smaller batches are joined.
const SMALL: Volume = Volume { rows: 1024, bytes: 1 << 20 };

/// Rows in memory.
#[derive(Clone)]
pub struct Chunk {
    pub table: Table,
    pub batch: RecordBatch,
    pub extent: Extent,
}

impl Chunk {
    pub fn new(rows: Rows) -> Self {
        let settles_at = UInt64Array::from_iter_values(rows.settles_at.iter().map(|uptime| uptime.0));
        let hidden: [ArrayRef; 2] = [Arc::new(UInt64Array::from(rows.versions)), Arc::new(settles_at)];
        let batch = recast(schema(rows.table), &[rows.batch.columns(), &hidden].concat(), rows.batch.num_rows())
            .expect("rows have their table's schema, and a version and a settling time each");
        Self { table: rows.table, extent: Extent::of(&batch), batch }
    }

    pub fn add_to(self, memory: &mut Vec<Self>) {
        match memory.iter_mut().rfind(|chunk| chunk.table == self.table) {
            Some(last) if !(Volume::of(&last.batch) + Volume::of(&self.batch)).reaches(SMALL) => {
                last.batch = concat_batches(self.batch.schema_ref(), [&last.batch, &self.batch])
                    .expect("small batches of one schema can be joined");
                last.extent = last.extent.union(self.extent);
            }
            _ => memory.push(self),
        }
    }

    /// About how much of it is final.
    pub fn settled_by(&self, now: Uptime) -> Volume {
        let all = Volume::of(&self.batch);
        let rows = settles_at(&self.batch).iter().filter(|at| **at <= now.0).count() as u64;
        Volume { rows, bytes: all.bytes * rows / all.rows }
    }
}

pub fn schema(table: Table) -> SchemaRef {
    static SCHEMAS: LazyLock<[SchemaRef; 4]> = LazyLock::new(|| {
        Table::ALL.map(|table| {
            let hidden = ["_version", "_settles_at"].map(|name| Arc::new(Field::new(name, DataType::UInt64, false)));
            Arc::new(Schema::new([&table.built_schema().fields()[..], &hidden].concat()))
        })
    });
    SCHEMAS[table as usize].clone()
}

/// Rows whose text has the types of `schema`, whether it came in views or plain.
pub fn recast(schema: SchemaRef, columns: &[ArrayRef], rows: usize) -> Result<RecordBatch, ArrowError> {
    let columns = columns.iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let (columns, options) = (columns.collect::<Result<_, _>>()?, RecordBatchOptions::new().with_row_count(Some(rows)));
    RecordBatch::try_new_with_options(schema, columns, &options)
}

pub fn version_column(table: Table) -> usize {
    table.schema().fields().len()
}

pub fn numbers(column: &ArrayRef) -> &[u64] {
    column.as_primitive::<UInt64Type>().values()
}

pub fn versions(batch: &RecordBatch) -> &[u64] {
    numbers(batch.column(batch.num_columns() - 2))
}

pub fn settles_at(batch: &RecordBatch) -> &[u64] {
    numbers(batch.column(batch.num_columns() - 1))
}

/// An amount of rows. A row can hold a prompt, so every limit counts both rows and uncompressed bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Volume {
    pub rows: u64,
    pub bytes: u64,
}

impl Volume {
    pub fn of(batch: &RecordBatch) -> Self {
        let bytes = batch.columns().iter().map(|column| Self::of_column(column).bytes).sum();
        Self { rows: batch.num_rows() as u64, bytes }
    }

    pub fn of_column(column: &dyn Array) -> Self {
        let bytes = match column.data_type() {
            DataType::Utf8 => {
                let offsets = column.as_string::<i32>().offsets();
                (offsets[column.len()] - offsets[0]) as usize + 4 * column.len()
            }
            // A query gets a copy for each row.
            DataType::Utf8View => column.as_string_view().total_bytes_len() + 4 * column.len(),
            other => column.len() * other.primitive_width().unwrap_or(0),
        };
        Self { rows: column.len() as u64, bytes: bytes as u64 }
    }

    /// Of one column: its values are longer than any id, and so JSON or messages.
    pub fn has_long_values(self) -> bool {
        self.bytes > self.rows * 64
    }

    pub fn reaches(self, limit: Self) -> bool {
        self.rows >= limit.rows || self.bytes >= limit.bytes
    }
}

impl Add for Volume {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, bytes: self.bytes + other.bytes }
    }
}

impl Sum for Volume {
    fn sum<I: Iterator<Item = Self>>(volumes: I) -> Self {
        volumes.fold(Self::default(), Add::add)
    }
}
