//! What a span means. Each framework and LLM convention has a file with a pure function from a span to a signal, so
//! the join knows no framework's name.

mod active_job;
mod arq;
mod bullmq;
mod celery;
mod digest;
mod errors;
mod java_agent;
mod kafka;
mod keepsuit;
mod laravel_auto;
mod laravel_redis;
pub mod llm;
mod messaging;
mod oban;
mod reader;
mod river;
mod rq;
mod sender;
mod sidekiq;
pub mod signal;
mod sqs;

pub use digest::digest;
pub use errors::Error;
pub use reader::{Reader, Sighting};
pub use sender::Sender;
use signal::Signal;

/// A dialect's answer: None when the span is not its own, and [`Signal::Noise`] when it is but tells nothing.
type Reading = Option<Signal>;

/// What a span tells. The first dialect that knows it decides, so the general conventions come last.
pub fn interpret(span: &Sighting<'_, '_>) -> Signal {
    None.or_else(|| laravel_redis::read(span))
        .or_else(|| laravel_auto::read(span))
        .or_else(|| keepsuit::read(span))
        .or_else(|| celery::read(span))
        .or_else(|| bullmq::read(span))
        .or_else(|| rq::read(span))
        .or_else(|| arq::read(span))
        .or_else(|| river::read(span))
        .or_else(|| oban::read(span))
        .or_else(|| active_job::read(span))
        .or_else(|| sidekiq::read(span))
        .or_else(|| java_agent::read(span))
        .or_else(|| sqs::read(span))
        .or_else(|| kafka::read(span))
        .or_else(|| messaging::read(span))
        .or_else(|| llm::read(span).map(|call| Signal::Call(Box::new(call))))
        .unwrap_or(Signal::Noise)
}
