//! Parquet files of final rows.
//!
//! They are plain Parquet. The footer also has a `queuelens` entry, the [`Index`], which other programs ignore.

mod layout;
mod order;
mod read;
mod write;

use serde::{Deserialize, Serialize};

pub use self::layout::{ID_COLUMNS, to_table_form};
pub use self::read::{FooterCache, FooterSlot, ParquetReader};
pub use self::write::ParquetWriter;
use super::chunk::Volume;
use super::extent::Extent;
use crate::tables::Table;

const INDEX_KEY: &str = "queuelens";
const FORMAT: u32 = 1;

/// The bytes that one checksum covers, and so the least that a read fetches.
const BLOCK: u64 = 16 << 10;

/// The rows of a page, and of the smallest part that a scan can pass over.
pub const ZONE_ROWS: usize = 4096;

/// A row group ends when it reaches this.
const FULL_GROUP: Volume = Volume { rows: 65_536, bytes: 64 << 20 };

/// Whether so many rows make a row group that compaction can copy as it is.
pub fn is_worth_a_group(table: Table, volume: Volume) -> bool {
    // Spans are final when they are written, so under load one checkpoint's go straight to Parquet.
    let share = if table == Table::Spans { 8 } else { 2 };
    volume.reaches(Volume { rows: FULL_GROUP.rows / share, bytes: FULL_GROUP.bytes / share })
}

/// Stored as postcard, in base64.
#[derive(Serialize, Deserialize)]
struct Index {
    format: u32,
    groups: Vec<Group>,
    /// The CRC-32 of each [`BLOCK`] before the file's tail.
    checksums: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Group {
    pub volume: Volume,
    /// One for each [`ZONE_ROWS`] rows.
    pub zones: Vec<Extent>,
}
