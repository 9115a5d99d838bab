//! A seeded model of a Laravel application's queues and workers, which knows what really happened to each job.
//!
//! It emits what `keepsuit/laravel-opentelemetry` sends, and holds only the jobs that are unfinished. The model does no
//! I/O and reads no clock: one [`Scenario`] always gives the same bytes.

pub mod demo;
mod keepsuit;
mod model;
mod packing;
mod run;
mod scenario;
pub mod send;
mod span;
mod truth;

pub use model::{Event, Simulator};
pub use packing::{Packing, Request};
pub use scenario::{Batch, Effect, Fault, Incident, Instrumentation, JobClass, QueueModel, Scenario};
pub use truth::{AttemptTruth, Ending, Fate, JobTruth, LlmError};
