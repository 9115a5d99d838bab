//! What a run of rows covers, so that a scan can pass it over unread.

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{max, min};
use datafusion::arrow::datatypes::TimestampNanosecondType;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const TIME: &str = "time";
pub const QUEUE: &str = "queue";

/// The timestamp columns whose ranges are kept. The order is part of the stored format.
pub const CLOCKS: [&str; 3] = [TIME, "observed_at", "finished_at"];

/// The text columns whose values are kept, as hashes. The order is part of the stored format.
pub const LABELS: [&str; 3] = [QUEUE, "state", "outcome"];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent {
    /// The least and the greatest value of each of [`CLOCKS`], NULL aside.
    pub clocks: [(i64, i64); CLOCKS.len()],
    labels: [u64; 4],
    /// The least and the greatest of its queues' labels, which are equal if it has only one.
    queues: (u64, u64),
}

/// A value of one of [`LABELS`], hashed.
#[derive(Clone, Copy, Debug)]
pub struct Label(u64);

impl Label {
    pub fn new(column: usize, value: &str) -> Self {
        Self(xxh3_64_with_seed(value.as_bytes(), column as u64))
    }

    pub fn of_queue(queue: &str) -> Self {
        Self::new(0, queue)
    }

    fn bit(self) -> (usize, u64) {
        (usize::from(self.0 as u8 / 64), 1 << (self.0 % 64))
    }
}

impl Extent {
    pub const EMPTY: Self =
        Self { clocks: [(i64::MAX, i64::MIN); CLOCKS.len()], labels: [0; 4], queues: (u64::MAX, 0) };

    pub fn of(batch: &RecordBatch) -> Self {
        let mut extent = Self::EMPTY;
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            extent.cover(field.name(), column);
        }
        extent
    }

    /// Takes in one of the rows' columns.
    pub fn cover(&mut self, name: &str, column: &ArrayRef) {
        if let Some(clock) = CLOCKS.iter().position(|clock| *clock == name) {
            let times = column.as_primitive::<TimestampNanosecondType>();
            self.clocks[clock] = (min(times).unwrap_or(i64::MAX), max(times).unwrap_or(i64::MIN));
        }
        if let Some(label) = LABELS.iter().position(|label| *label == name) {
            let (mut least, mut greatest) = if column.null_count() > 0 { (0, u64::MAX) } else { (u64::MAX, 0) };
            for value in column.as_string::<i32>().iter().flatten().map(|value| Label::new(label, value)) {
                let (word, mask) = value.bit();
                self.labels[word] |= mask;
                (least, greatest) = (least.min(value.0), greatest.max(value.0));
            }
            if name == QUEUE {
                self.queues = (least, greatest);
            }
        }
    }

    pub fn union(mut self, other: Self) -> Self {
        self.queues = (self.queues.0.min(other.queues.0), self.queues.1.max(other.queues.1));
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

    pub fn is_all_of_queue(&self, queue: &str) -> bool {
        let Label(label) = Label::of_queue(queue);
        self.queues == (label, label)
    }

    pub fn time(&self) -> (i64, i64) {
        self.clocks[0]
    }

    pub fn last_observed(&self) -> i64 {
        self.clocks[1].1
    }
}
