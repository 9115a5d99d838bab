//! River under otelriver, whose attributes have no prefix.

use super::signal::{Due, Job, Next, Run, Signal};
use super::{Error, Reading, Sighting, messaging};
use crate::tables::Outcome;

const NAME: &str = "river";

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    let operation = span.name.strip_prefix(b"river.")?;
    if operation.starts_with(b"insert_many") {
        return Some(Signal::DispatchedMany(Job::new(NAME, None), messaging::dispatch(span, NAME), 1));
    }
    if !operation.starts_with(b"work") {
        return None;
    }
    let job = Job { queue: span.text("queue"), name: span.text("kind"), ..Job::new(NAME, span.text("id")) };
    let mut run = Run {
        counter: span.count("attempt"),
        first_queued: span.time("created_at"),
        due: span.time("scheduled_at").into(),
        ..messaging::run(span, NAME)
    };
    if span.flag("snooze") == Some(true) {
        // A snooze gives its attempt's number back.
        (run.outcome, run.next, run.error, run.counter) = (Outcome::Released, Next::Retry(Due::Unknown), None, None);
    } else if matches!(span.bytes("status"), b"error" | b"panic") {
        (run.outcome, run.error) = (Outcome::Failed, Some(Box::new(Error::of(span))));
    }
    if span.flag("cancel") == Some(true) {
        run.next = Next::GivenUp;
    }
    Some(Signal::Ran(job, run))
}
