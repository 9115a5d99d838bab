//! Kafka. A producer knows no id yet, so a consumer finds its messages by links, many to a batch.

use super::signal::Due;
use super::{Reading, Sighting, messaging};
use crate::otlp::view::Kind;

const NAME: &str = "kafka";

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    if !matches!(span.kind, Kind::Producer | Kind::Consumer) || span.bytes("messaging.system") != NAME.as_bytes() {
        return None;
    }
    // Kafka cannot delay a message.
    Some(messaging::signal(span, messaging::job(span, NAME), NAME).with_due(Due::AtOnce))
}
