//! OpenTelemetry's own Laravel auto-instrumentation (opentelemetry-auto-laravel).

use super::keepsuit::{LARAVEL, counted};
use super::signal::{Due, Name, Next, Signal};
use super::{Reading, Sighting, messaging};
use crate::otlp::view::{self, Kind};
use crate::tables::Outcome;

const NAME: &str = "laravel-auto";

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    if span.scope != b"io.opentelemetry.contrib.php.laravel" || !matches!(span.kind, Kind::Producer | Kind::Consumer) {
        return None;
    }
    let name = view::text(span.name);
    let (operation, destination) = name.split_once(' ').unwrap_or_default();
    let mut job = messaging::job(span, LARAVEL);
    // A delayed dispatch names its queue only in the span's name.
    job.queue = Some(plain_queue(job.queue.as_deref().unwrap_or(destination)));
    Some(match operation {
        "create" => {
            let due = span.time("messaging.message.delivery_timestamp").map_or(Due::AtOnce, Due::At);
            Signal::Dispatched(job, messaging::dispatch(span, NAME)).with_due(due)
        }
        "process" => {
            let mut run = messaging::run(span, NAME);
            let released = span.flag("messaging.message.released") == Some(true);
            run.next = if released { Next::Retry(Due::Unknown) } else { Next::GivenUp };
            if released && run.outcome == Outcome::Succeeded {
                run.outcome = Outcome::Released;
            }
            let from_zero = span.count("messaging.message.attempts");
            Signal::Ran(job, counted(run, from_zero.map(|count| count.saturating_add(1))))
        }
        // `send` wraps a batch whose jobs each have a `create`, and `receive` is a poll.
        _ => Signal::Noise,
    })
}

fn plain_queue(destination: &str) -> Name {
    let queue = destination.strip_prefix("queues:").unwrap_or(destination);
    queue[..queue.floor_char_boundary(256)].into()
}
