//! What a piece of a file turns out to hold.

use std::collections::BTreeMap;

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;
use serde::de::IgnoredAny;

use super::pieces::{Piece, Place};
use crate::otlp::validate::{self, Validated};
use crate::time::Timestamp;

pub enum Content {
    Traces(Validated),
    MetricsOrLogs,
    /// JSON of another kind.
    Foreign,
    Damaged(Place, String),
}

impl From<Piece> for Content {
    fn from(piece: Piece) -> Self {
        match (piece.place, piece.bytes.first()) {
            (Place::Line(_), _) | (_, Some(b'{')) => json(&piece),
            _ => protobuf(piece.place, piece.bytes.into()),
        }
    }
}

/// Time stamps are left for the receiver to judge, under its own limits.
fn checked(place: Place, request: Bytes) -> Content {
    validate::traces(request, Timestamp(i64::MAX))
        .map_or_else(|malformed| Content::Damaged(place, malformed.to_string()), Content::Traces)
}

fn json(Piece { place, bytes }: &Piece) -> Content {
    let request = match (crate::otlp::json::traces(bytes), *place) {
        (Ok(request), _) => request,
        (Err(error), Place::Line(first)) => {
            let before = bytes.trim_ascii_end().iter().take(error.offset);
            let line = first + before.filter(|byte| **byte == b'\n').count() as u64;
            return Content::Damaged(Place::Line(line), format!("invalid OTLP/JSON: {}", error.problem));
        }
        (Err(error), place) => return Content::Damaged(place, error.to_string()),
    };
    if request.is_empty() {
        let keys: BTreeMap<String, IgnoredAny> = serde_json::from_slice(bytes).unwrap_or_default();
        let has = |name: &str| keys.keys().any(|key| key.replace('_', "").eq_ignore_ascii_case(name));
        if has("resourceMetrics") || has("resourceLogs") {
            return Content::MetricsOrLogs;
        } else if !keys.is_empty() && !has("resourceSpans") {
            return Content::Foreign;
        }
    }
    checked(*place, request.into())
}

/// Protobuf does not name its type, but a span's times fit neither a metric nor a log record.
fn protobuf(place: Place, request: Bytes) -> Content {
    let content = checked(place, request.clone());
    let fits_traces = matches!(&content, Content::Traces(traces) if traces.spans > 0 || traces.refused.is_none());
    let fits_others = || {
        ExportMetricsServiceRequest::decode(&*request).is_ok() || ExportLogsServiceRequest::decode(&*request).is_ok()
    };
    if !fits_traces && fits_others() { Content::MetricsOrLogs } else { content }
}
