//! RQ under opentelemetry-instrumentation-rq.

use super::signal::{Dispatch, Due, Job, Next, Note, Run, Signal};
use super::{Error, Reading, Sighting, messaging};
use crate::otlp::view::Kind;

const NAME: &str = "rq";

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    let id = span.text("rq.job.id")?;
    let job = Job { queue: messaging::queue(span), name: span.text("rq.job.function"), ..Job::new(NAME, Some(id)) };
    Some(match span.kind {
        Kind::Producer => {
            // A scheduled job is published once more, when it is due.
            let due = if span.name.starts_with(b"schedule") { Due::Unknown } else { Due::AtOnce };
            Signal::Dispatched(job, Dispatch { due, per_attempt: true, ..messaging::dispatch(span, NAME) })
        }
        Kind::Consumer => Signal::Ran(job, Run { next: Next::GivenUp, ..messaging::run(span, NAME) }),
        // The consumer's status is OK whatever the handler did.
        _ if span.name == b"perform" => {
            Error::if_failed(span).map_or(Signal::Noise, |error| Signal::Note(Note::Failed(error, Next::Unknown)))
        }
        _ => Signal::Noise,
    })
}
