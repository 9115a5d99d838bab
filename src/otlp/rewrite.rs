//! Writes nested messages without knowing their length beforehand, and copies requests with their spans changed.

use super::schema::{Message, Type};
use super::wire::{Fields, Wire, put};

/// Appends the field `number`, holding whatever `fill` appends.
#[inline]
pub fn nested<T>(out: &mut Vec<u8>, number: u32, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    put(out, number, Wire::Bytes(&[]));
    let start = out.len();
    let result = fill(out);
    let length = out.len() - start;
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        let extra = prost::length_delimiter_len(length) - 1;
        out.resize(out.len() + extra, 0);
        out.copy_within(start..start + length, start + extra);
        prost::encoding::encode_varint(length as u64, &mut &mut out[start - 1..]);
    }
    result
}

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
