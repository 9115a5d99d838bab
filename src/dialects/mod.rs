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

/// The first dialect that knows a span decides, so the general conventions come last.
const DIALECTS: [fn(&Sighting<'_, '_>) -> Reading; 16] = [
    laravel_redis::read,
    laravel_auto::read,
    keepsuit::read,
    celery::read,
    bullmq::read,
    rq::read,
    arq::read,
    river::read,
    oban::read,
    active_job::read,
    sidekiq::read,
    java_agent::read,
    sqs::read,
    kafka::read,
    messaging::read,
    |span| Some(Signal::Call(Box::new(llm::read(span)?))),
];

pub fn interpret(span: &Sighting<'_, '_>) -> Signal {
    for read in DIALECTS {
        if let Some(signal) = read(span) {
            return signal;
        }
    }
    Signal::Noise
}
