//! Copies a request in pieces, or without some of its spans.

use bytes::Bytes;

use super::build::nested;
use super::schema::{Message, Type};
use super::view;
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

/// A validated request as several, each of which ends with the span that takes it to `size` bytes.
pub fn pieces(request: Bytes, size: usize) -> Vec<Bytes> {
    if request.len() <= size {
        return vec![request];
    }
    let (mut pieces, mut piece, mut scopes) = (Vec::new(), Vec::new(), Vec::new());
    for resource in view::resources(&request) {
        let head = header(resource.resource(), resource.schema_url());
        let close = |scopes: &mut Vec<u8>, piece: &mut Vec<u8>| {
            nested(piece, 1, |out| {
                out.extend_from_slice(&head);
                out.append(scopes);
            })
        };
        for scope in resource.scopes() {
            let (head, mut spans) = (header(scope.scope(), scope.schema_url()), scope.spans().peekable());
            while spans.peek().is_some() {
                let room = size.saturating_sub(piece.len() + scopes.len()).max(1);
                nested(&mut scopes, 2, |out| {
                    out.extend_from_slice(&head);
                    let end = out.len() + room;
                    while let Some(span) = spans.next_if(|_| out.len() < end) {
                        put(out, 2, Wire::Bytes(span));
                    }
                });
                if piece.len() + scopes.len() >= size {
                    close(&mut scopes, &mut piece);
                    pieces.push(std::mem::take(&mut piece).into());
                }
            }
        }
        if !scopes.is_empty() {
            close(&mut scopes, &mut piece);
        }
    }
    pieces.extend((!piece.is_empty()).then(|| piece.into()));
    pieces
}

/// The fields that `ResourceSpans` and `ScopeSpans` have beside their list.
fn header(described: &[u8], schema_url: &[u8]) -> Vec<u8> {
    let mut fields = Vec::new();
    put(&mut fields, 1, Wire::Bytes(described));
    put(&mut fields, 3, Wire::Bytes(schema_url));
    fields
}
