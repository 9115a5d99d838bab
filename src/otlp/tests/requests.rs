//! Generates requests, and damage to their encodings.

pub use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest as Request;
pub use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::Index;

fn text() -> impl Strategy<Value = String> {
    // Lengths on both sides of 127, where a length takes a second byte.
    prop_oneof![8 => vec(any::<char>(), 0..6).prop_map(String::from_iter), 1 => (115..135usize).prop_map(|n| "x".repeat(n))]
}

fn pair((key, value): (String, Option<AnyValue>)) -> KeyValue {
    KeyValue { key, value, ..Default::default() }
}

fn value() -> impl Strategy<Value = AnyValue> {
    let scalar = prop_oneof![
        text().prop_map(Any::StringValue),
        any::<bool>().prop_map(Any::BoolValue),
        prop_oneof![0..20_000i64, any::<i64>()].prop_map(Any::IntValue),
        any::<f64>().prop_map(Any::DoubleValue),
        vec(any::<u8>(), 0..8).prop_map(Any::BytesValue),
    ];
    option::weighted(0.9, scalar).prop_map(|value| AnyValue { value }).prop_recursive(3, 6, 2, |inner| {
        let array = vec(inner.clone(), 0..3).prop_map(|values| Any::ArrayValue(ArrayValue { values }));
        let map = vec((text(), option::of(inner)).prop_map(pair), 0..3);
        let map = map.prop_map(|values| Any::KvlistValue(KeyValueList { values }));
        prop_oneof![array, map].prop_map(|value| AnyValue { value: Some(value) })
    })
}

fn attributes() -> impl Strategy<Value = Vec<KeyValue>> {
    vec((text(), option::weighted(0.9, value())).prop_map(pair), 0..3)
}

prop_compose! {
    fn span()(
        (trace_id, span_id, parent) in (vec(1..=255u8, 16), vec(1..=255u8, 8), option::of(vec(any::<u8>(), 8))),
        (name, trace_state, kind, flags) in (text(), text(), -1..7, any::<u32>()),
        (start, end, dropped) in (0..1u64 << 62, 0..1u64 << 62, 0..300u32),
        attributes in attributes(),
        events in vec((0..1u64 << 62, text(), attributes()), 0..2),
        links in vec((vec(1..=255u8, 16), vec(1..=255u8, 8), attributes()), 0..2),
        status in option::of((text(), 0..3)),
    ) -> Span {
        let event = |(time_unix_nano, name, attributes)| Event { time_unix_nano, name, attributes, ..Default::default() };
        let link = |(trace_id, span_id, attributes)| Link { trace_id, span_id, attributes, ..Default::default() };
        Span {
            trace_id, span_id, name, trace_state, kind, flags, attributes,
            parent_span_id: parent.unwrap_or_default(),
            start_time_unix_nano: start,
            end_time_unix_nano: end,
            dropped_events_count: dropped,
            events: events.into_iter().map(event).collect(),
            links: links.into_iter().map(link).collect(),
            status: status.map(|(message, code)| Status { message, code }),
            ..Default::default()
        }
    }
}

pub fn request() -> impl Strategy<Value = Request> {
    let scope = (text(), attributes()).prop_map(|(name, attributes)| InstrumentationScope {
        name,
        attributes,
        ..Default::default()
    });
    let scopes = (option::of(scope), vec(span(), 0..3), text());
    let scopes = scopes.prop_map(|(scope, spans, schema_url)| ScopeSpans { scope, spans, schema_url });
    let resource = attributes().prop_map(|attributes| Resource { attributes, ..Default::default() });
    let resources = (option::of(resource), vec(scopes, 1..3));
    let resources =
        resources.prop_map(|(resource, scope_spans)| ResourceSpans { resource, scope_spans, ..Default::default() });
    vec(resources, 1..3).prop_map(|resource_spans| Request { resource_spans })
}

pub fn request_of(spans: Vec<Span>) -> Request {
    let scope_spans = vec![ScopeSpans { spans, ..Default::default() }];
    Request { resource_spans: vec![ResourceSpans { scope_spans, ..Default::default() }] }
}

pub fn spans_of(request: &Request) -> impl Iterator<Item = &Span> {
    request.resource_spans.iter().flat_map(|resource| &resource.scope_spans).flat_map(|scope| &scope.spans)
}

#[derive(Clone, Debug)]
pub enum Damage {
    Set(Index, u8),
    FlipBit(Index, u8),
    /// Copies a byte over another, which tends to turn one field into a second of another kind.
    Echo(Index, Index),
    Remove(Index),
    Cut(Index),
}

pub fn damages() -> impl Strategy<Value = Vec<Damage>> {
    let damage = prop_oneof![
        2 => any::<(Index, u8)>().prop_map(|(at, byte)| Damage::Set(at, byte)),
        4 => (any::<Index>(), 0..8u8).prop_map(|(at, bit)| Damage::FlipBit(at, bit)),
        4 => any::<(Index, Index)>().prop_map(|(at, from)| Damage::Echo(at, from)),
        1 => any::<Index>().prop_map(Damage::Remove),
        1 => any::<Index>().prop_map(Damage::Cut),
    ];
    vec(damage, 100)
}

impl Damage {
    pub fn done_to(&self, original: &[u8]) -> Vec<u8> {
        let (mut bytes, length) = (original.to_vec(), original.len());
        match self {
            Self::Set(at, byte) => bytes[at.index(length)] = *byte,
            Self::FlipBit(at, bit) => bytes[at.index(length)] ^= 1 << bit,
            Self::Echo(at, from) => bytes[at.index(length)] = *from.get(original),
            Self::Remove(at) => drop(bytes.remove(at.index(length))),
            Self::Cut(at) => bytes.truncate(at.index(length)),
        }
        bytes
    }
}
