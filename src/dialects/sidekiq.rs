//! Sidekiq under opentelemetry-instrumentation-sidekiq.

use super::signal::Job;
use super::{Reading, Sighting, messaging};

pub const NAME: &str = "sidekiq";

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    let class = span.text("messaging.sidekiq.job_class")?;
    let job = Job { name: Some(class), ..messaging::job(span, NAME) };
    Some(messaging::signal(span, job, NAME).with_runs(|run| {
        // These events are stamped with the times that they name. A delayed or retried job is enqueued when it is due.
        run.first_queued = span.event("created_at").map(|event| event.time());
        run.due = span.event("enqueued_at").map(|event| event.time()).into();
    }))
}
