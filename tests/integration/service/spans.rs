//! Small requests written by hand.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use queuelens::time::Timestamp;

pub fn text(key: &str, value: impl Into<String>) -> KeyValue {
    let value = Some(AnyValue { value: Some(any_value::Value::StringValue(value.into())) });
    KeyValue { key: key.into(), value, ..Default::default() }
}

/// A root span that has just ended, with `number` as its id and its trace's.
pub fn span(number: u64) -> Span {
    let now = Timestamp::now().0 as u64;
    Span {
        trace_id: u128::from(number).to_be_bytes().into(),
        span_id: number.to_be_bytes().into(),
        name: format!("span {number}"),
        start_time_unix_nano: now - 1_000_000,
        end_time_unix_nano: now,
        ..Default::default()
    }
}

/// A span with an attribute of so many bytes.
pub fn padded(number: u64, bytes: usize) -> Span {
    Span { attributes: vec![text("padding", "x".repeat(bytes))], ..span(number) }
}

pub fn message(spans: impl IntoIterator<Item = Span>) -> ExportTraceServiceRequest {
    let scope_spans = vec![ScopeSpans { spans: spans.into_iter().collect(), ..Default::default() }];
    ExportTraceServiceRequest { resource_spans: vec![ResourceSpans { scope_spans, ..Default::default() }] }
}

pub fn request(spans: impl IntoIterator<Item = Span>) -> Vec<u8> {
    message(spans).encode_to_vec()
}

/// The numbers of the stored spans, in order. Stopping first stores those of the last few seconds.
pub fn stored_after_restart(service: &mut super::Service) -> Vec<u64> {
    assert!(service.stop().success());
    service.restart();
    let rows = service.sql("SELECT span_id FROM spans ORDER BY span_id");
    rows.iter().map(|row| u64::from_str_radix(row["span_id"].as_str().unwrap(), 16).unwrap()).collect()
}
