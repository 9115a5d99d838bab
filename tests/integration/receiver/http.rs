use std::io::{Cursor, Write};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use reqwest::blocking::{Body, Response};
use serde_json::{Value, json};

use crate::service::spans::{padded, request, span, stored_after_restart};
use crate::service::{JSON, PROTOBUF, Service, recording};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn json_request(trace_ids: &[&str], number: u64) -> Vec<u8> {
    let spans = trace_ids.iter().map(|id| json!({ "traceId": id, "spanId": format!("{number:016x}"), "name": "n" }));
    json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": Vec::from_iter(spans) }] }] }).to_string().into()
}

/// The HTTP status, and the message of the `google.rpc.Status` in the body.
pub fn refusal(response: Response) -> (u16, String) {
    let status = response.status().as_u16();
    if response.headers()["content-type"] == PROTOBUF {
        (status, tonic_types::Status::decode(response.bytes().unwrap()).unwrap().message)
    } else {
        (status, response.json::<Value>().unwrap()["message"].as_str().unwrap().to_owned())
    }
}

#[test]
fn every_encoding_compression_and_framing_is_stored() {
    let mut service = Service::start("");
    let mut number = 0;
    for content_type in [PROTOBUF, JSON, "Application/JSON; charset=utf-8"] {
        for (compression, chunked) in
            ["identity", "gzip", "zstd"].into_iter().flat_map(|name| [(name, false), (name, true)])
        {
            number += 1;
            let (plain, answer) = match content_type {
                PROTOBUF => (request([padded(number, 2 << 20)]), (PROTOBUF, "")),
                _ => (json_request(&[&"ab".repeat(16)], number), (JSON, "{}")),
            };
            let packed = match compression {
                "gzip" => [gzip(&plain[..9]), gzip(&plain[9..])].concat(),
                "zstd" => zstd::encode_all(&plain[..], 1).unwrap(),
                _ => plain,
            };
            let body = if chunked { Body::new(Cursor::new(packed)) } else { packed.into() };
            let post = service.otlp("/v1/traces", content_type).header("content-encoding", compression);
            let response = post.body(body).send().unwrap();
            assert_eq!(
                (response.status().as_u16(), response.headers()["content-type"].to_str().unwrap()),
                (200, answer.0)
            );
            assert_eq!(response.text().unwrap(), answer.1);
        }
    }
    service.export("");
    assert_eq!(stored_after_restart(&mut service), Vec::from_iter(1..=18));
}

#[test]
fn a_bad_span_is_refused_alone_and_by_name() {
    let mut service = Service::start("");
    let next_year = span(1).end_time_unix_nano + 365 * 86_400_000_000_000;
    let spans = [
        span(1),
        Span { trace_id: vec![b'a'; 32], ..span(2) },
        Span { end_time_unix_nano: next_year, ..span(3) },
        Span { start_time_unix_nano: 1, end_time_unix_nano: 2, ..span(4) },
    ];
    let response = service.otlp("/v1/traces", PROTOBUF).body(request(spans)).send().unwrap();
    assert_eq!(response.status(), 200);
    let partial = ExportTraceServiceResponse::decode(response.bytes().unwrap()).unwrap().partial_success.unwrap();
    assert_eq!(partial.rejected_spans, 2);
    assert_eq!(
        partial.error_message,
        r#"2 spans were refused; the first is "span 2": its trace id has 32 bytes, not 16"#
    );

    let body = json_request(&["AQEBAQEBAQEBAQEBAQEBAQ==", &"ab".repeat(16)], 5);
    let answer: Value = service.otlp("/v1/traces", JSON).body(body).send().unwrap().json().unwrap();
    assert_eq!(answer["partialSuccess"]["rejectedSpans"], "1");
    assert!(answer["partialSuccess"]["errorMessage"].as_str().unwrap().contains("base64"));

    assert_eq!(service.metric("queuelens_ingest_refused_spans_total"), Some(3.0));
    assert_eq!(stored_after_restart(&mut service), [1, 4, 5]);
}

#[test]
fn each_fault_gets_its_status_and_says_why() {
    let mut service = Service::start("");
    let sound = request([span(1)]);
    let traces = |content_type| service.otlp("/v1/traces", content_type);
    for (post, status, cause) in [
        (traces(PROTOBUF).body(sound[..sound.len() - 1].to_vec()), 400, "ends in the middle"),
        (traces(JSON).body(r#"{"resourceSpans": [}"#), 400, "byte 19"),
        (traces(PROTOBUF).header("content-encoding", "gzip").body(gzip(&sound)[..30].to_vec()), 400, "decompressed"),
        (traces(PROTOBUF).header("content-encoding", "zstd").body(sound.clone()), 400, "decompressed"),
        (traces(PROTOBUF).header("content-encoding", "br").body(sound.clone()), 415, "gzip or zstd"),
        (traces("text/plain").body(sound.clone()), 415, "Content-Type"),
        (service.otlp("/", PROTOBUF).body(sound.clone()), 404, "/v1/traces"),
        (service.otlp("/v1/logs", JSON).body("{"), 400, "invalid OTLP/JSON"),
        (service.client.get(format!("{}/v1/traces", service.otlp_http)), 405, "POST"),
    ] {
        let answer = refusal(post.send().unwrap());
        assert!(answer.0 == status && answer.1.contains(cause), "{answer:?} for {cause}");
    }
    assert_eq!(stored_after_restart(&mut service), [0; 0]);
}

#[test]
fn metrics_and_logs_are_counted_and_not_stored() {
    let service = Service::start("");
    let sent = ["laravel/stock-default", "laravel/json"].map(recording::requests).concat();
    let others: Vec<_> = sent.into_iter().filter(|request| request.path != "/v1/traces").collect();
    for request in &others {
        let response = service.otlp(&request.path, &request.content_type).body(request.body.clone()).send().unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers()["content-type"].to_str().unwrap()),
            (200, &*request.content_type)
        );
    }
    for signal in ["metrics", "logs"] {
        let count = others.iter().filter(|request| request.path.ends_with(signal)).count();
        let series = format!(r#"queuelens_ingest_requests_total{{signal="{signal}",outcome="accepted"}}"#);
        assert_eq!(service.metric(&series), Some(count as f64));
    }
    assert_eq!(service.metric("queuelens_ingest_bytes_total"), Some(0.0));
}
