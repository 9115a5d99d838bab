//! The log: everything that the tables are a function of, in order and on disk.

mod record;

pub use record::{Entry, Position, Record, Source};
