//! OpenTelemetry's messaging conventions, under their old and new names. The other dialects start from these readings.

use super::reader::{count, name, time};
use super::signal::{Dispatch, Due, Job, Name, Next, Quirk, Run, Signal, Timing};
use super::{Error, Reading, Sighting, llm};
use crate::ids::SpanRef;
use crate::otlp::view::Kind;
use crate::tables::Outcome;

/// One span makes no more attempts than this.
const LARGEST_BATCH: usize = 10_000;

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    if !matches!(span.kind, Kind::Producer | Kind::Consumer) {
        return None;
    }
    let job = job(span, span.text("messaging.system").as_deref().unwrap_or("messaging"));
    let names_a_message = span.has("messaging.system") || job.id.is_some() || job.queue.is_some();
    names_a_message.then(|| signal(span, job, "messaging"))
}

/// The reading of a span that keeps to the conventions.
pub fn signal(span: &Sighting<'_, '_>, job: Job, instrumentation: &str) -> Signal {
    let due = span.first(["queuelens.due_at", "messaging.rocketmq.message.delivery_timestamp"]).and_then(time).into();
    match span.kind {
        Kind::Producer => {
            let dispatch = Dispatch { due, ..dispatch(span, instrumentation) };
            match span.count("messaging.batch.message_count") {
                Some(count @ 2..) => Signal::DispatchedMany(job, dispatch, count),
                _ => Signal::Dispatched(job, dispatch),
            }
        }
        Kind::Consumer if processes(span) => {
            let counter = span.first([
                "queuelens.attempt",
                "messaging.gcp_pubsub.message.delivery_attempt",
                "messaging.servicebus.message.delivery_count",
            ]);
            let run = Run { counter: counter.and_then(count), due, ..run(span, instrumentation) };
            if span.links().nth(1).is_some() { batch(span, &job, &run) } else { Signal::Ran(job, run) }
        }
        _ => Signal::Noise,
    }
}

/// False for the polls and settlements that older conventions also mark as CONSUMER.
fn processes(span: &Sighting<'_, '_>) -> bool {
    const NOT_WORK: [&[u8]; 5] = [b"receive", b"recv", b"poll", b"settle", b"ack"];
    match span.first(["messaging.operation.type", "messaging.operation", "messaging.operation.name"]).and_then(name) {
        Some(operation) => !NOT_WORK.contains(&operation.as_bytes()),
        None => !span.name.split(|byte| *byte == b' ').any(|word| NOT_WORK.contains(&word)),
    }
}

fn batch(span: &Sighting<'_, '_>, job: &Job, run: &Run) -> Signal {
    let one_message = job.id.is_some() && span.count("messaging.batch.message_count").is_none_or(|count| count < 2);
    if one_message {
        return Signal::Ran(job.clone(), run.clone());
    }
    let runs = span.links().take(LARGEST_BATCH).enumerate().filter_map(|(index, link)| {
        let id = link.attributes().find(|(key, _)| *key == b"messaging.message.id").and_then(|(_, id)| name(id));
        let reply = run.reply.clone().filter(|_| index == 0);
        Some((
            Job { id, ..job.clone() },
            Run { origin: Some(link.target()?), timing: Timing::Shared, reply, ..run.clone() },
        ))
    });
    Signal::RanMany(runs.collect())
}

pub fn job(span: &Sighting<'_, '_>, framework: &str) -> Job {
    let id = span.first(["messaging.message.id", "messaging.message_id", "messaging.masstransit.message_id"]);
    Job { queue: queue(span), name: span.text("messaging.message.job_name"), ..Job::new(framework, id.and_then(name)) }
}

pub fn queue(span: &Sighting<'_, '_>) -> Option<Name> {
    span.first(["messaging.destination.name", "messaging.destination"]).and_then(name)
}

fn timeout_ms(span: &Sighting<'_, '_>) -> Option<f64> {
    span.number("messaging.message.timeout").filter(|seconds| *seconds > 0.0).map(|seconds| seconds * 1e3)
}

pub fn dispatch(span: &Sighting<'_, '_>, instrumentation: &str) -> Dispatch {
    Dispatch {
        instrumentation: instrumentation.into(),
        span: span.id,
        start: span.start,
        end: span.end.max(span.start),
        due: Due::Unknown,
        timeout_ms: timeout_ms(span),
        per_attempt: false,
    }
}

pub fn run(span: &Sighting<'_, '_>, instrumentation: &str) -> Run {
    let error = Error::if_failed(span);
    // Our integrations add the `job.*` attributes, whatever the framework.
    let first_queued = span.first(["job.queued_at", "messaging.servicebus.message.enqueued_time"]).and_then(time);
    let parent = span.parent.map(|parent| SpanRef { span: parent, ..span.id });
    Run {
        instrumentation: instrumentation.into(),
        span: span.id,
        origin: span.links().find_map(|link| link.target()).or(parent),
        start: span.start,
        end: span.end.max(span.start),
        counter: None,
        outcome: if error.is_some() { Outcome::Failed } else { Outcome::Succeeded },
        next: span.time("job.retry_at").map_or(Next::Unknown, |due| Next::Retry(Due::At(due))),
        error,
        handler_ran: true,
        redelivered: false,
        retried_by_copy: false,
        due: Due::Unknown,
        first_queued,
        first_due: Due::delayed(first_queued, span.number("job.delay")),
        timeout_ms: timeout_ms(span),
        timing: Timing::Own,
        quirk: Quirk::None,
        reply: llm::on_job_span(span).map(Box::new),
    }
}

impl Signal {
    /// Lets a dialect amend each run that the conventions gave.
    pub(super) fn with_runs(mut self, amend: impl Fn(&mut Run)) -> Self {
        match &mut self {
            Self::Ran(_, run) => amend(run),
            Self::RanMany(runs) => runs.iter_mut().for_each(|(_, run)| amend(run)),
            _ => {}
        }
        self
    }

    pub(super) fn with_due(mut self, due: Due) -> Self {
        if let Self::Dispatched(_, dispatch) | Self::DispatchedMany(_, dispatch, _) = &mut self {
            dispatch.due = due;
        }
        self
    }
}
