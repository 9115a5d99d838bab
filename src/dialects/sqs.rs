//! Amazon SQS.

use super::signal::{Due, Next, Timing};
use super::{Reading, Sighting, messaging};
use crate::otlp::view::Kind;

const NAME: &str = "sqs";

fn is_sqs(span: &Sighting<'_, '_>) -> bool {
    matches!(span.bytes("messaging.system"), b"aws.sqs" | b"aws_sqs" | b"AmazonSQS")
}

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    if !matches!(span.kind, Kind::Producer | Kind::Consumer) || !is_sqs(span) {
        return None;
    }
    Some(messaging::signal(span, messaging::job(span, NAME), NAME).with_runs(|run| {
        // A message that is not deleted comes back.
        run.next = Next::Retry(Due::Unknown);
        if run.timing == Timing::Own && span.scope.ends_with(b"boto3sqs") {
            run.timing = Timing::FromReceive;
        }
    }))
}
