//! What the log holds, and how the engine reads it.

use bytes::Bytes;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

/// A place between two records. It only grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position(pub u64);

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The wall time of its arrival.
    pub at: Timestamp,
    pub entry: Entry,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// A validated `ExportTraceServiceRequest` in protobuf, without the spans that were refused.
    Spans { application: CompactString, imported: bool, request: Bytes },
    /// Time has passed.
    Tick,
    /// A process has opened the log. The time since the record before was downtime.
    Started,
    /// The policy from here on, as `Config::policy_text` gives it.
    Configured(String),
}

/// The writing side of a log, as a receiver sees it.
#[async_trait::async_trait]
pub trait Sink: Send + Sync {
    /// Returns once the entry is durable.
    async fn append(&self, entry: Entry) -> anyhow::Result<()>;

    /// The bytes that senders should wait for the reader to work off.
    fn backlog(&self) -> u64;
}

/// The reading side of a log.
pub trait Source: Send + Sync {
    /// The end of what is durable.
    fn end(&self) -> Position;

    /// The next durable records from `from` on, one or up to a megabyte or so, each with the position after it.
    fn read(&self, from: Position) -> anyhow::Result<Vec<(Record, Position)>>;

    /// About how much lies between two positions. Zero if `to` is the earlier one.
    fn bytes_between(&self, from: Position, to: Position) -> u64 {
        to.0.saturating_sub(from.0)
    }

    /// Says how far the reader has come, so that senders can be slowed when it falls behind.
    fn consumed(&self, up_to: Position);

    /// Says that no reader will ask for anything before `position` again, even after a crash.
    fn release(&self, position: Position) -> anyhow::Result<()>;
}
