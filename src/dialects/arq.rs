//! arq under opentelemetry-instrumentation-arq, whose spans are CLIENT and SERVER.

use super::signal::{Due, Job, Next, Run, Signal};
use super::{Error, Reading, Sighting, messaging};
use crate::otlp::view::{Kind, Status};
use crate::tables::{Cause, Outcome};

const NAME: &str = "arq";

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    let id = span.text("arq.job.id")?;
    let job = Job { queue: span.text("arq.job.queue"), name: span.text("arq.job.name"), ..Job::new(NAME, Some(id)) };
    if matches!(span.kind, Kind::Client | Kind::Producer) {
        return Some(Signal::Dispatched(job, messaging::dispatch(span, NAME)));
    }
    let mut run = Run {
        counter: span.count("arq.job.try"),
        due: span.time("arq.job.score").into(),
        next: Next::GivenUp,
        ..messaging::run(span, NAME)
    };
    match &mut run.error {
        // `Retry` hides whatever made the handler raise it.
        Some(error) if error.class.as_deref().is_some_and(|class| class.ends_with("Retry")) => {
            run.next = Next::Retry(Due::Unknown);
        }
        // The handler was cancelled, which is how arq enforces a timeout.
        None if span.status == Status::Unset => {
            run.outcome = Outcome::Failed;
            run.error = Some(Box::new(Error::default().caused_by(Cause::JobTimeout)));
        }
        _ => {}
    }
    Some(Signal::Ran(job, run))
}
