//! Which spans are kept. Verdicts are per job and remembered with it; spans are swept a few seconds behind the join,
//! and those whose job is undecided wait on disk.

mod draw;
mod policy;
mod sweep;
mod writer;

pub use draw::Draw;
pub use policy::{Facts, Policy, Rule};
pub use sweep::{Counts, Saved, Sweep, Sweeper};
pub use writer::SpanWriter;
