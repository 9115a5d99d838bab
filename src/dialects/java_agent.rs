//! The OpenTelemetry Java agent: Kafka, JMS, RabbitMQ and their Spring forms. It keeps to the conventions, and can
//! add how long a Kafka record lay in its topic.

use std::time::Duration;

use super::signal::Due;
use super::{Reading, Sighting, kafka, messaging, sqs};

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    if !span.scope.starts_with(b"io.opentelemetry.") {
        return None;
    }
    let signal = sqs::read(span).or_else(|| kafka::read(span)).or_else(|| messaging::read(span))?;
    Some(signal.with_runs(|run| {
        run.instrumentation = "java-agent".into();
        if let Some(millis) = span.count("kafka.record.queue_time_ms") {
            run.first_queued = Some(span.start - Duration::from_millis(millis.into()));
            run.first_due = Due::AtOnce;
        }
    }))
}
