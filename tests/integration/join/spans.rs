//! Spans written by hand, with times in seconds after [`START`].

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{self, ResourceSpans, ScopeSpans, Status, span};
use prost::Message;
use queuelens::time::Timestamp;
use serde_json::{Value, json};

pub const START: Timestamp = Timestamp(1_790_000_000_000_000_000);

#[derive(Clone)]
pub struct Span {
    pub span: v1::Span,
    scope: &'static str,
    resource: Value,
}

fn nanos(seconds: f64) -> u64 {
    (START.0 + (seconds * 1e9).round() as i64) as u64
}

pub fn unix(seconds: f64) -> f64 {
    nanos(seconds) as f64 / 1e9
}

pub fn rfc3339(seconds: f64) -> String {
    Timestamp(nanos(seconds) as i64).to_string()
}

fn any(value: &Value) -> AnyValue {
    let value = match value {
        Value::String(text) => any_value::Value::StringValue(text.clone()),
        Value::Bool(flag) => any_value::Value::BoolValue(*flag),
        Value::Array(items) => any_value::Value::ArrayValue(ArrayValue { values: items.iter().map(any).collect() }),
        number => number
            .as_i64()
            .map_or_else(|| any_value::Value::DoubleValue(number.as_f64().unwrap()), any_value::Value::IntValue),
    };
    AnyValue { value: Some(value) }
}

fn pairs(attributes: &Value) -> Vec<KeyValue> {
    let pair =
        |(key, value): (&String, _)| KeyValue { key: key.clone(), value: Some(any(value)), ..KeyValue::default() };
    attributes.as_object().unwrap().iter().map(pair).collect()
}

/// An INTERNAL span in trace 1.
pub fn span(id: u64, name: &str, start: f64, end: f64, attributes: Value) -> Span {
    let span = v1::Span {
        span_id: id.to_be_bytes().into(),
        name: name.into(),
        kind: span::SpanKind::Internal.into(),
        start_time_unix_nano: nanos(start),
        end_time_unix_nano: nanos(end),
        attributes: pairs(&attributes),
        ..v1::Span::default()
    };
    Span { span, scope: "test", resource: json!({"service.name": "app"}) }.in_trace(1)
}

pub fn producer(id: u64, at: f64, attributes: Value) -> Span {
    span(id, "send", at, at, attributes).kind(span::SpanKind::Producer)
}

pub fn consumer(id: u64, start: f64, end: f64, attributes: Value) -> Span {
    span(id, "process", start, end, attributes).kind(span::SpanKind::Consumer)
}

/// The attributes of a message under the current conventions.
pub fn message(id: &str, queue: &str) -> Value {
    json!({"messaging.system": "rabbitmq", "messaging.message.id": id, "messaging.destination.name": queue})
}

impl Span {
    pub fn kind(mut self, kind: span::SpanKind) -> Self {
        self.span.kind = kind.into();
        self
    }

    pub fn named(mut self, name: &str) -> Self {
        self.span.name = name.into();
        self
    }

    pub fn in_trace(mut self, trace: u128) -> Self {
        self.span.trace_id = trace.to_be_bytes().into();
        self
    }

    pub fn under(mut self, parent: u64) -> Self {
        self.span.parent_span_id = parent.to_be_bytes().into();
        self
    }

    pub fn linked(mut self, trace: u128, id: u64) -> Self {
        let (trace_id, span_id) = (trace.to_be_bytes().into(), id.to_be_bytes().into());
        self.span.links.push(span::Link { trace_id, span_id, ..span::Link::default() });
        self
    }

    pub fn with(mut self, attributes: Value) -> Self {
        self.span.attributes.extend(pairs(&attributes));
        self
    }

    pub fn scope(self, scope: &'static str) -> Self {
        Self { scope, ..self }
    }

    pub fn resource(self, resource: Value) -> Self {
        Self { resource, ..self }
    }

    pub fn event(mut self, name: &str, at: f64, attributes: Value) -> Self {
        let event = span::Event {
            time_unix_nano: nanos(at),
            name: name.into(),
            attributes: pairs(&attributes),
            ..Default::default()
        };
        self.span.events.push(event);
        self
    }

    pub fn throws(mut self, class: &str, message: &str) -> Self {
        self.span.status = Some(Status { code: 2, message: String::new() });
        self.event("exception", 0.0, json!({"exception.type": class, "exception.message": message}))
    }
}

pub fn request(spans: impl IntoIterator<Item = Span>) -> Vec<u8> {
    let resource_spans = spans.into_iter().map(|Span { span, scope, resource }| ResourceSpans {
        resource: Some(Resource { attributes: pairs(&resource), ..Resource::default() }),
        scope_spans: vec![ScopeSpans {
            scope: Some(InstrumentationScope { name: scope.into(), ..InstrumentationScope::default() }),
            spans: vec![span],
            ..ScopeSpans::default()
        }],
        ..ResourceSpans::default()
    });
    ExportTraceServiceRequest { resource_spans: resource_spans.collect() }.encode_to_vec()
}

/// Each span of a request as a request of its own.
pub fn one_by_one(request: &[u8]) -> Vec<Vec<u8>> {
    let mut singles = Vec::new();
    for mut resource in ExportTraceServiceRequest::decode(request).unwrap().resource_spans {
        for mut scope in std::mem::take(&mut resource.scope_spans) {
            for span in std::mem::take(&mut scope.spans) {
                let scope_spans = vec![ScopeSpans { spans: vec![span], ..scope.clone() }];
                let resource_spans = vec![ResourceSpans { scope_spans, ..resource.clone() }];
                singles.push(ExportTraceServiceRequest { resource_spans }.encode_to_vec());
            }
        }
    }
    singles
}
