//! Writes OTLP messages straight into a buffer.

use prost::encoding::{encode_varint, encoded_len_varint};

use super::view::Value;
use super::wire::{Wire, put};

/// Appends a `KeyValue` to `message` as its field `number`.
pub fn attribute(message: &mut Vec<u8>, number: u32, key: &str, value: Value<'_>) {
    nested(message, number, |pair| {
        put(pair, 1, Wire::Bytes(key.as_bytes()));
        nested(pair, 2, |any| match value {
            Value::Empty => {}
            Value::Text(text) => put(any, 1, Wire::Bytes(text)),
            Value::Bool(flag) => put(any, 2, Wire::Varint(flag.into())),
            Value::Int(number) => put(any, 3, Wire::Varint(number as u64)),
            Value::Double(number) => put(any, 4, Wire::Fixed64(number.to_bits())),
            Value::Array(array) => put(any, 5, Wire::Bytes(array)),
            Value::Map(map) => put(any, 6, Wire::Bytes(map)),
            Value::Bytes(bytes) => put(any, 7, Wire::Bytes(bytes)),
        });
    });
}

/// Appends the message that `write` appends, as field `number`.
pub fn nested<T>(message: &mut Vec<u8>, number: u32, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    put(message, number, Wire::Bytes(&[]));
    let start = message.len();
    let written = write(message);
    match message.len() - start {
        length @ ..0x80 => message[start - 1] = length as u8,
        length => {
            let width = encoded_len_varint(length as u64);
            message.resize(start + length + width - 1, 0);
            message.copy_within(start..start + length, start + width - 1);
            encode_varint(length as u64, &mut &mut message[start - 1..]);
        }
    }
    written
}

/// Appends spans of one resource and scope to an `ExportTraceServiceRequest`. Each span is the join of its parts.
pub fn resource_spans<'a, const PARTS: usize>(
    request: &mut Vec<u8>,
    resource: &[u8],
    scope: &[u8],
    spans: impl IntoIterator<Item = [&'a [u8]; PARTS]>,
) {
    nested(request, 1, |resource_spans| {
        put(resource_spans, 1, Wire::Bytes(resource));
        nested(resource_spans, 2, |scope_spans| {
            put(scope_spans, 1, Wire::Bytes(scope));
            for parts in spans {
                nested(scope_spans, 2, |span| parts.iter().for_each(|part| span.extend_from_slice(part)));
            }
        });
    });
}
