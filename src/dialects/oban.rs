//! Oban under opentelemetry_oban, with the names of 2024 and the current ones.

use super::signal::{Due, Job, Next};
use super::{Reading, Sighting, messaging};

const NAME: &str = "oban";

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    if span.bytes("messaging.system") != NAME.as_bytes() {
        return None;
    }
    let plain = messaging::job(span, NAME);
    let job =
        Job { id: span.text("oban.job.job_id").or(plain.id.clone()), name: span.text("oban.job.worker"), ..plain };
    let counter = span.count("oban.job.attempt");
    Some(messaging::signal(span, job, NAME).with_runs(|run| {
        run.counter = counter;
        run.first_queued = span.time("oban.job.inserted_at");
        run.due = span.time("oban.job.scheduled_at").into();
        if let (Some(attempt), Some(most)) = (counter, span.count("oban.job.max_attempts")) {
            run.next = if attempt < most { Next::Retry(Due::Unknown) } else { Next::GivenUp };
        }
    }))
}
