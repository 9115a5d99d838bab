//! What a backend says to a request, whatever the protocol.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;

#[derive(Debug, PartialEq)]
pub(super) enum Answer {
    /// It took all but `rejected` of the spans, and those must not be sent again.
    Accepted {
        rejected: u64,
        why: String,
    },
    /// The spans are not at fault. Beyond what OTLP calls retryable, that covers a wrong key or address, which
    /// someone can put right.
    Later {
        hint: Option<Duration>,
        why: String,
    },
    TooLarge,
    Refused {
        why: String,
    },
}

impl Answer {
    pub fn accepted(response: &[u8]) -> Self {
        // Some backends answer 200 with JSON or text.
        let response = ExportTraceServiceResponse::decode(response).unwrap_or_default();
        let partial = response.partial_success.unwrap_or_default();
        Self::Accepted { rejected: partial.rejected_spans.try_into().unwrap_or(0), why: partial.error_message }
    }

    pub fn unreachable(error: impl Into<anyhow::Error>) -> Self {
        Self::Later { hint: None, why: format!("it cannot be reached: {}", error.into().root_cause()) }
    }
}
