//! Why a whole request is turned down, and what each protocol calls that.

use std::time::Duration;

use axum::http::StatusCode;
use tonic::Code;

use crate::access::Denied;
use crate::otlp::json::JsonError;
use crate::otlp::validate::Malformed;

/// How long a sender is asked to wait before it retries.
pub const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("there is nothing at this path; OTLP/HTTP spans go to /v1/traces, and the dashboard is on the web port")]
    UnknownPath,
    #[error("OTLP requests use POST")]
    NotPost,
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("{0}")]
    Undecodable(String),
    #[error("the request is refused: {0}")]
    Malformed(#[from] Malformed),
    #[error("the request is larger than limits.request_size, {0} bytes after decompression; send smaller batches")]
    TooLarge(usize),
    #[error("the request did not arrive within limits.request_time, {}", humantime::format_duration(*.0))]
    TooSlow(Duration),
    #[error("{0}; retry shortly")]
    Overloaded(&'static str),
    #[error("{0}; retry shortly")]
    Unavailable(String),
}

impl From<JsonError> for Refusal {
    fn from(error: JsonError) -> Self {
        Self::Undecodable(error.to_string())
    }
}

impl Refusal {
    /// Senders drop their data on any HTTP status but 429 and 502 to 504, so all that a retry can cure is 503.
    pub fn codes(&self) -> (StatusCode, Code) {
        match self {
            Self::Denied(denied) if denied.status() == StatusCode::UNAUTHORIZED => {
                (denied.status(), Code::Unauthenticated)
            }
            Self::Denied(denied) => (denied.status(), Code::PermissionDenied),
            Self::UnknownPath => (StatusCode::NOT_FOUND, Code::Unimplemented),
            Self::NotPost => (StatusCode::METHOD_NOT_ALLOWED, Code::Unimplemented),
            Self::Unsupported(_) => (StatusCode::UNSUPPORTED_MEDIA_TYPE, Code::Unimplemented),
            Self::Malformed(Malformed::Inflated(_)) => (StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted),
            Self::Undecodable(_) | Self::Malformed(_) => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted),
            Self::TooSlow(_) | Self::Overloaded(_) | Self::Unavailable(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable)
            }
        }
    }

    pub fn is_retryable(&self) -> bool {
        self.codes().1 == Code::Unavailable
    }

    /// Its `outcome` on `/metrics`.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Denied(_) => "denied",
            Self::UnknownPath | Self::NotPost | Self::Unsupported(_) => "unsupported",
            Self::TooLarge(_) | Self::Malformed(Malformed::Inflated(_)) => "too_large",
            Self::Undecodable(_) | Self::Malformed(_) => "undecodable",
            Self::TooSlow(_) => "too_slow",
            Self::Overloaded(_) => "overloaded",
            Self::Unavailable(_) => "unavailable",
        }
    }
}
