//! Sends kept spans on to other OTLP backends, through a spool on disk so that no backend can slow ingest.

mod block;
mod spool;

pub use block::{AttemptFacts, Kept};
pub use spool::Spool;
