//! What a run of rows covers, so that a scan can pass it over unread.

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::{max, min};
use datafusion::arrow::datatypes::TimestampNanosecondType;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The timestamp columns whose ranges are kept. The order is part of the stored format.
pub const CLOCKS: [&str; 3] = ["time", "observed_at", "finished_at"];

/// The text columns whose values are kept, as hashes. The order is part of the stored format.
pub const LABELS: [&str; 3] = ["queue", "state", "outcome"];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent {
    /// The least and the greatest value of each of [`CLOCKS`], NULL aside.
    pub clocks: [(i64, i64); CLOCKS.len()],
    labels: [u64; 4],
}

/// A value of one of [`LABELS`], hashed.
#[derive(Clone, Copy, Debug)]
pub struct Label(u8);

impl Label {
    pub fn new(column: usize, value: &str) -> Self {
        Self(xxh3_64_with_seed(value.as_bytes(), column as u64) as u8)
    }

    fn bit(self) -> (usize, u64) {
        (usize::from(self.0 / 64), 1 << (self.0 % 64))
    }
}

impl Extent {
    pub const EMPTY: Self = Self { clocks: [(i64::MAX, i64::MIN); CLOCKS.len()], labels: [0; 4] };

    pub fn of(batch: &RecordBatch) -> Self {
        let mut extent = Self::EMPTY;
        for (name, (least, greatest)) in CLOCKS.into_iter().zip(&mut extent.clocks) {
            let Some(column) = batch.column_by_name(name) else { continue };
            let times = column.as_primitive::<TimestampNanosecondType>();
            (*least, *greatest) = (min(times).unwrap_or(i64::MAX), max(times).unwrap_or(i64::MIN));
        }
        for (index, name) in LABELS.into_iter().enumerate() {
            let Some(column) = batch.column_by_name(name) else { continue };
            for value in column.as_string::<i32>().iter().flatten() {
                let (word, mask) = Label::new(index, value).bit();
                extent.labels[word] |= mask;
            }
        }
        extent
    }

    pub fn union(mut self, other: Self) -> Self {
        for (own, other) in self.clocks.iter_mut().zip(other.clocks) {
            *own = (own.0.min(other.0), own.1.max(other.1));
        }
        for (own, other) in self.labels.iter_mut().zip(other.labels) {
            *own |= other;
        }
        self
    }

    pub fn may_hold(&self, label: Label) -> bool {
        let (word, mask) = label.bit();
        self.labels[word] & mask != 0
    }

    pub fn time(&self) -> (i64, i64) {
        self.clocks[0]
    }

    pub fn last_observed(&self) -> i64 {
        self.clocks[1].1
    }
}
