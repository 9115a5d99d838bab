//! Copies a request without some of its spans.

use super::build::nested;
use super::schema::{Message, Type};
use super::wire::{Fields, Wire, put};

/// A well-formed request without the spans that `keep` turns down.
pub fn retain_spans(request: &[u8], mut keep: impl FnMut(&[u8]) -> bool) -> Vec<u8> {
    let mut out = Vec::with_capacity(request.len());
    copy(Message::Request, request, &mut out, &mut keep);
    out
}

fn copy(message: Message, bytes: &[u8], out: &mut Vec<u8>, keep: &mut impl FnMut(&[u8]) -> bool) {
    for (number, value) in Fields(bytes) {
        match (message.field(number).map(|field| field.holds), value) {
            (Some(Type::Nested(inner @ (Message::ResourceSpans | Message::ScopeSpans))), Wire::Bytes(bytes)) => {
                nested(out, number, |out| copy(inner, bytes, out, keep));
            }
            (Some(Type::Nested(Message::Span)), Wire::Bytes(span)) if !keep(span) => {}
            _ => put(out, number, value),
        }
    }
}
