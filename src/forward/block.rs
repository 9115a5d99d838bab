//! A run of kept spans, as the spool stores it and as one request carries it.
//!
//! A block is a protobuf message whose fields are read in order: a resource or a scope holds for the spans after it,
//! and facts belong to the next span.

use crate::otlp::build::{attribute, nested, resource_spans};
use crate::otlp::schema::{Message, Type};
use crate::otlp::view::{Value, text};
use crate::otlp::wire::{Fields, Wire, put};
use crate::tables::Outcome;

const RESOURCE: u32 = 1;
const SCOPE: u32 = 2;
const FACTS: u32 = 3;
const SPAN: u32 = 4;

const SPAN_ATTRIBUTES: u32 = 9;

/// Well under the 4 MiB that gRPC servers accept by default.
const FULL_BYTES: usize = 1 << 20;

/// A span that sampling has kept. The slices are encoded OTLP messages.
#[derive(Clone, Copy, Debug)]
pub struct Kept<'a> {
    pub resource: &'a [u8],
    pub scope: &'a [u8],
    pub span: &'a [u8],
    pub weight: f64,
    /// Set on the span of an attempt.
    pub attempt: Option<AttemptFacts>,
}

#[derive(Clone, Copy, Debug)]
pub struct AttemptFacts {
    pub number: i64,
    pub wait_ms: Option<f64>,
    pub outcome: Outcome,
}

#[derive(Default)]
pub(super) struct BlockBuilder {
    bytes: Vec<u8>,
    /// The resource and scope in force.
    origin: Option<(Vec<u8>, Vec<u8>)>,
}

impl BlockBuilder {
    pub fn has_room_for(&self, kept: &Kept<'_>) -> bool {
        self.bytes.is_empty() || self.bytes.len() + kept.span.len() <= FULL_BYTES
    }

    pub fn push(&mut self, kept: &Kept<'_>) {
        if !self.origin.as_ref().is_some_and(|(resource, scope)| resource == kept.resource && scope == kept.scope) {
            put(&mut self.bytes, RESOURCE, Wire::Bytes(kept.resource));
            put(&mut self.bytes, SCOPE, Wire::Bytes(kept.scope));
            self.origin = Some((kept.resource.to_vec(), kept.scope.to_vec()));
        }
        let facts = facts(kept);
        if !facts.is_empty() {
            put(&mut self.bytes, FACTS, Wire::Bytes(&facts));
        }
        put(&mut self.bytes, SPAN, Wire::Bytes(kept.span));
    }

    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(self).bytes
    }
}

/// Attribute fields, which extend a span when they are appended to its bytes.
///
/// The weight is an attribute and never a tracestate threshold: the decision follows the job, not the trace id.
fn facts(kept: &Kept<'_>) -> Vec<u8> {
    let mut fields = Vec::new();
    let mut add = |key: &str, value: Value<'_>| attribute(&mut fields, SPAN_ATTRIBUTES, key, value);
    if kept.weight != 1.0 {
        add("queuelens.sample_weight", Value::Double(kept.weight));
    }
    if let Some(attempt) = kept.attempt {
        add("queuelens.attempt", Value::Int(attempt.number));
        add("queuelens.outcome", Value::Text(attempt.outcome.as_str().as_bytes()));
        if let Some(wait_ms) = attempt.wait_ms {
            add("queuelens.wait_ms", Value::Double(wait_ms));
        }
    }
    fields
}

/// The spans of a block, in order.
pub(super) fn spans(block: &[u8]) -> impl Iterator<Item = SpooledSpan<'_>> {
    let mut next = SpooledSpan::default();
    Fields(block).filter_map(move |field| {
        match field {
            (RESOURCE, Wire::Bytes(bytes)) => next.resource = bytes,
            (SCOPE, Wire::Bytes(bytes)) => next.scope = bytes,
            (FACTS, Wire::Bytes(bytes)) => next.facts = bytes,
            (SPAN, Wire::Bytes(span)) => {
                return Some(SpooledSpan { span, facts: std::mem::take(&mut next.facts), ..next });
            }
            _ => {}
        }
        None
    })
}

#[derive(Clone, Copy, Default)]
pub(super) struct SpooledSpan<'a> {
    resource: &'a [u8],
    scope: &'a [u8],
    span: &'a [u8],
    facts: &'a [u8],
}

/// An `ExportTraceServiceRequest`.
pub(super) fn request(spans: &[SpooledSpan<'_>], with_facts: bool) -> Vec<u8> {
    let mut request = Vec::new();
    for run in spans.chunk_by(|a, b| a.resource == b.resource && a.scope == b.scope) {
        let parts = run.iter().map(|span| [span.span, if with_facts { span.facts } else { &[] }]);
        resource_spans(&mut request, run[0].resource, run[0].scope, parts);
    }
    let mut repaired = Vec::with_capacity(request.len());
    repair_text(Message::Request, &request, &mut repaired);
    repaired
}

/// Senders cut strings in the middle of a character. We accept that, but a strict backend refuses the whole request.
fn repair_text(message: Message, bytes: &[u8], out: &mut Vec<u8>) {
    for (number, value) in Fields(bytes) {
        match (message.field(number).map(|field| field.holds), value) {
            (Some(Type::Nested(inner)), Wire::Bytes(bytes)) => {
                nested(out, number, |out| repair_text(inner, bytes, out))
            }
            (Some(Type::Text), Wire::Bytes(bytes)) => put(out, number, Wire::Bytes(text(bytes).as_bytes())),
            _ => put(out, number, value),
        }
    }
}
