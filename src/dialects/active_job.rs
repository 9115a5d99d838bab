//! Rails' Active Job under opentelemetry-instrumentation-active_job.

use super::signal::{Due, Job, Next, Note, Quirk, Signal};
use super::{Error, Reading, Sighting, messaging, sidekiq};

const NAME: &str = "active_job";

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    if span.bytes("messaging.system") != NAME.as_bytes() {
        return None;
    }
    let is = |operation: &[u8]| span.name.split(|byte| b" .".contains(byte)).any(|word| word == operation);
    // `retry_on` and `discard_on` swallow the exception, so only their own spans have it.
    let next = if is(b"enqueue_retry") {
        Some(Next::Retry(Due::Unknown))
    } else {
        (is(b"retry_stopped") || is(b"discard")).then_some(Next::GivenUp)
    };
    if let Some(next) = next {
        return Some(Signal::Note(Note::Failed(Box::new(Error::of(span)), next)));
    }
    let job = Job { name: span.text("code.namespace"), ..messaging::job(span, NAME) };
    Some(messaging::signal(span, job, NAME).with_runs(|run| {
        let carrier = span.text("messaging.active_job.message.provider_job_id");
        if carrier.is_some() && span.bytes("messaging.active_job.adapter.name") == sidekiq::NAME.as_bytes() {
            run.quirk = Quirk::CarriedBy(Box::new(Job::new(sidekiq::NAME, carrier)));
        }
    }))
}
