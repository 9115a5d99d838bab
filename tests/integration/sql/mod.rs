//! SQL over HTTP and from the command line.

mod attributes;
mod cli;
mod formats;
mod guard;
mod named;
mod reference;

use serde_json::{Value, json};

use crate::service::{JSON, Service};

const TRACE_ID: &str = "5b8efff798038103d269b633813fc60c";

/// A server whose `spans` holds one span for each of these names and attribute objects.
fn service_with_spans(spans: &[(&str, Value)]) -> Service {
    let service = Service::start("");
    let now = queuelens::time::Timestamp::now().0;
    let spans_json = spans.iter().zip(1u64..).map(|((name, attributes), id)| {
        json!({
            "traceId": TRACE_ID, "spanId": format!("{id:016x}"), "name": name, "kind": 1,
            "startTimeUnixNano": now - 1_000_000, "endTimeUnixNano": now, "attributes": key_values(attributes),
            "events": [{"name": "retry", "timeUnixNano": now, "attributes": key_values(&json!({"after": 3}))}],
        })
    });
    let resource = json!({"attributes": key_values(&json!({"service.name": "shop", "host.name": "web-1"}))});
    let request =
        json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": Vec::from_iter(spans_json)}]}]});
    assert_eq!(service.otlp("/v1/traces", JSON).body(request.to_string()).send().unwrap().status(), 200);
    crate::service::eventually(|| (service.count("SELECT count(*) FROM spans") == spans.len() as u64).then_some(()));
    service
}

fn key_values(attributes: &Value) -> Value {
    let pairs = attributes.as_object().unwrap().iter();
    pairs.map(|(key, value)| json!({"key": key, "value": any_value(value)})).collect()
}

fn any_value(value: &Value) -> Value {
    match value {
        Value::Bool(_) => json!({"boolValue": value}),
        Value::Number(number) if number.is_i64() => json!({"intValue": value}),
        Value::Number(_) => json!({"doubleValue": value}),
        Value::Array(items) => json!({"arrayValue": {"values": Vec::from_iter(items.iter().map(any_value))}}),
        _ => json!({"stringValue": value}),
    }
}

/// The status and body of a request that must fail.
#[track_caller]
fn failure(service: &Service, request: Value) -> (u16, Value) {
    let response = service.post("/api/sql", &request);
    assert!(!response.status().is_success(), "{request} succeeded");
    (response.status().as_u16(), response.json().unwrap())
}
