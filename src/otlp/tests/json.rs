use base64::prelude::{BASE64_STANDARD, Engine};
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::Span;
use proptest::prelude::*;
use prost::Message;
use serde_json::{Value, json};

use super::requests::{Any, Request, damages, request, spans_of};
use crate::otlp::json;
use crate::otlp::validate::{self, Flaw, Malformed};
use crate::time::Timestamp;

fn any_json(any: &AnyValue) -> Value {
    match &any.value {
        Some(Any::StringValue(text)) => json!({ "stringValue": text }),
        Some(Any::BoolValue(flag)) => json!({ "boolValue": flag }),
        Some(Any::IntValue(number)) if number % 2 == 0 => json!({ "intValue": number }),
        Some(Any::IntValue(number)) => json!({ "intValue": number.to_string() }),
        Some(Any::DoubleValue(number)) => json!({ "doubleValue": number }),
        Some(Any::BytesValue(bytes)) => json!({ "bytesValue": BASE64_STANDARD.encode(bytes) }),
        Some(Any::ArrayValue(array)) => json!({ "arrayValue": { "values": list(&array.values, any_json) } }),
        Some(Any::KvlistValue(map)) => json!({ "kvlistValue": { "values": attributes_json(&map.values) } }),
        _ => json!({}),
    }
}

fn list<T>(items: &[T], each: impl Fn(&T) -> Value) -> Value {
    items.iter().map(each).collect()
}

fn attributes_json(attributes: &[KeyValue]) -> Value {
    // The usual order, with the key first, has a path of its own.
    list(attributes, |pair| match (pair.key.len() % 3, pair.value.as_ref().map(any_json)) {
        (0, value) => json!({ "value": value, "key": pair.key }),
        (_, value) => json!({ "key": pair.key, "value": value }),
    })
}

fn span_json(span: &Span) -> Value {
    json!({
        "traceId": hex::encode_upper(&span.trace_id),
        "spanId": hex::encode(&span.span_id),
        "parentSpanId": hex::encode(&span.parent_span_id),
        "name": span.name,
        "traceState": span.trace_state,
        "kind": span.kind,
        "flags": span.flags,
        "startTimeUnixNano": span.start_time_unix_nano.to_string(),
        "endTimeUnixNano": span.end_time_unix_nano,
        "droppedEventsCount": span.dropped_events_count,
        "notYetInvented": [{ "spans": [1] }],
        "attributes": attributes_json(&span.attributes),
        "events": list(&span.events, |event| json!({
            "timeUnixNano": event.time_unix_nano, "name": event.name, "attributes": attributes_json(&event.attributes),
        })),
        "links": list(&span.links, |link| json!({
            "traceId": hex::encode(&link.trace_id),
            "spanId": hex::encode(&link.span_id),
            "attributes": attributes_json(&link.attributes),
        })),
        "status": span.status.as_ref().map(|status| json!({ "code": status.code, "message": status.message })),
    })
}

fn request_json(request: &Request) -> Vec<u8> {
    let resources = list(&request.resource_spans, |resource| {
        json!({
            "scopeSpans": list(&resource.scope_spans, |scope| json!({
                "spans": list(&scope.spans, span_json),
                "schemaUrl": scope.schema_url,
                "scope": scope.scope.as_ref().map(|it| json!({ "name": it.name, "attributes": attributes_json(&it.attributes) })),
            })),
            "resource": resource.resource.as_ref().map(|it| json!({ "attributes": attributes_json(&it.attributes) })),
        })
    });
    json!({ "resourceSpans": resources }).to_string().into()
}

proptest! {
    #![proptest_config(super::seeded(64))]

    #[test]
    fn json_becomes_the_request_that_it_was_written_from(request in request()) {
        let protobuf = json::traces(&request_json(&request)).unwrap();
        prop_assert_eq!(Request::decode(&protobuf[..]).unwrap(), request);
    }

    #[test]
    fn damaged_json_is_refused_or_becomes_sound_protobuf(request in request(), damages in damages()) {
        let sound = request_json(&request);
        for bytes in damages[..30].iter().map(|damage| damage.done_to(&sound)) {
            let Ok(protobuf) = json::traces(&bytes) else { continue };
            prop_assert!(Request::decode(&protobuf[..]).is_ok());
            let checked = validate::traces(protobuf.into(), Timestamp(i64::MAX));
            prop_assert!(matches!(checked, Ok(_) | Err(Malformed::Repeated(..))));
        }
    }
}

fn wrapped(span_fields: &[u8]) -> Vec<u8> {
    [br#"{"resourceSpans":[{"scopeSpans":[{"spans":[{"#, span_fields, b"}]}]}]}"].concat()
}

fn span(fields: impl AsRef<[u8]>) -> Span {
    let protobuf = json::traces(&wrapped(fields.as_ref())).unwrap();
    spans_of(&Request::decode(&protobuf[..]).unwrap()).next().unwrap().clone()
}

fn value(any: &str) -> Any {
    span(format!(r#""attributes":[{{"value":{any}}}]"#)).attributes.remove(0).value.unwrap().value.unwrap()
}

#[test]
fn every_spelling_that_proto3_allows_is_read() {
    assert_eq!(span(r#""name":null,"kind":null,"attributes":null,"status":null,"traceId":null"#), Span::default());
    assert_eq!(span(r#""kind":"SPAN_KIND_CONSUMER""#).kind, 5);
    assert_eq!(span(r#""flags":"257""#).flags, 257);
    assert_eq!(span(r#""start_time_unix_nano":1.7e18"#).start_time_unix_nano, 1_700_000_000_000_000_000);
    assert_eq!(value(r#"{"intValue":5.0}"#), Any::IntValue(5));
    assert_eq!(value(r#"{"intValue":"-9223372036854775808"}"#), Any::IntValue(i64::MIN));
    assert_eq!(value(r#"{"doubleValue":"-Infinity"}"#), Any::DoubleValue(f64::NEG_INFINITY));
    assert!(matches!(value(r#"{"doubleValue":"NaN"}"#), Any::DoubleValue(number) if number.is_nan()));
    assert_eq!(value(r#"{"bytesValue":"-_8"}"#), Any::BytesValue(vec![0xfb, 0xff]));
    assert_eq!(value(r#"{"arrayValue":{}}"#), Any::ArrayValue(Default::default()));
    assert_eq!(value(r#"{"stringValue":null,"boolValue":false}"#), Any::BoolValue(false));
}

#[test]
fn a_broken_character_is_replaced_and_its_neighbours_are_kept() {
    assert_eq!(span(r#""name":"\ud83d\ude00 \\ud83d \ude00 \ud83d""#).name, "😀 \\ud83d \u{fffd} \u{fffd}");
    assert_eq!(span(b"\"name\":\"caf\xc3\"").name, "caf\u{fffd}");
}

#[test]
fn a_value_that_does_not_fit_is_refused_by_its_field() {
    for (fields, named) in [
        (r#""endTimeUnixNano":"-1""#, "endTimeUnixNano"),
        (r#""flags":4294967296"#, "flags"),
        (r#""kind":1.5"#, "kind"),
        (r#""attributes":[{"value":{"intValue":"-9223372036854775809"}}]"#, "intValue"),
        (r#""name":7"#, "expected string"),
    ] {
        let error = json::traces(&wrapped(fields.as_bytes())).unwrap_err();
        assert!(error.problem.contains(named), "{error}");
    }
}

#[test]
fn an_attribute_that_starts_as_usual_can_go_on_in_any_way() {
    let usual = span(r#""attributes":[{ "key":"k","value":{"stringValue":"v"}}]"#);
    for attribute in [
        r#"{"key":"k","value":{"stringValue":"v"}}"#,
        r#"{"key":"\u006b","value":{"stringValue":"v" ,"new":1} , "newer":[]}"#,
        r#"{"key":"k", "value":{"string_value":"v"}}"#,
    ] {
        assert_eq!(span(format!(r#""attributes":[{attribute}]"#)), usual, "{attribute}");
    }
}

#[test]
fn an_error_after_attributes_has_its_offset_in_the_whole_request() {
    for wrong in [r#""kind":1.5"#, r#""name":1.5"#] {
        let fields = format!(r#""attributes":[{{"key":"k","value":{{"stringValue":"v"}}}}],{wrong}"#);
        let request = wrapped(fields.as_bytes());
        assert!(request[json::traces(&request).unwrap_err().offset..].starts_with(b"1.5"), "{wrong}");
    }
}

#[test]
fn an_id_that_is_not_hex_costs_its_span_even_at_the_right_length() {
    for id in ["AQEBAQEBAQEBAQEBAQEBAQ==", "sixteen letters!"] {
        let protobuf = json::traces(&wrapped(format!(r#""traceId":"{id}","spanId":"0101010101010101""#).as_bytes()));
        let passed = validate::traces(protobuf.unwrap().into(), Timestamp(0)).unwrap();
        assert_eq!(passed.refused.unwrap().flaw, Flaw::NotHex("trace id"));
    }
}

#[test]
fn endless_nesting_is_refused_in_known_and_unknown_fields() {
    let known = format!(r#""attributes":[{{"value":{}"#, r#"{"arrayValue":{"values":["#.repeat(100_000));
    assert!(json::traces(&wrapped(known.as_bytes())).unwrap_err().problem.contains("nested too deeply"));
    let unknown = format!(r#""other":{}"#, "[".repeat(100_000));
    assert!(json::traces(&wrapped(unknown.as_bytes())).unwrap_err().problem.contains("recursion"));
}
