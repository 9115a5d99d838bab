//! Drops and shortens attributes, wherever in a request they are, before the request is stored.

use crate::config::Config;
use crate::config::redact::Redaction;
use crate::dialects;
use crate::otlp::build::{attribute, nested};
use crate::otlp::schema::{Message, Type};
use crate::otlp::view::{self, Value};
use crate::otlp::wire::{Fields, Wire, put};

/// SDKs copy this attribute into the status message, so its rule holds for both.
const EXCEPTION_MESSAGE: &[u8] = b"exception.message";

/// A validated request, redacted.
pub fn request(request: &[u8], config: &Config) -> Vec<u8> {
    let mut out = Vec::with_capacity(request.len());
    copy(Message::Request, request, config, &mut out);
    out
}

/// Appends one message's fields, and says whether any was changed.
fn copy(message: Message, bytes: &[u8], config: &Config, out: &mut Vec<u8>) -> bool {
    let mut changed = false;
    for (number, value) in Fields(bytes) {
        match (message.field(number).map(|field| field.holds), value) {
            (Some(Type::Nested(Message::KeyValue)), Wire::Bytes(pair)) => {
                changed |= copy_pair(number, pair, config, out)
            }
            (Some(Type::Nested(inner)), Wire::Bytes(bytes)) => {
                changed |= nested(out, number, |out| copy(inner, bytes, config, out));
            }
            (Some(Type::Text), Wire::Bytes(text)) if message == Message::Status => {
                let kept = match config.redact.of(EXCEPTION_MESSAGE) {
                    None => text,
                    Some(Redaction::Drop) => &[],
                    Some(Redaction::Shorten(limit)) => shortened(text, limit),
                };
                changed |= kept.len() < text.len();
                put(out, number, Wire::Bytes(kept));
            }
            _ => put(out, number, value),
        }
    }
    if changed && message == Message::Span {
        out.extend(dialects::digest(bytes, &config.attributes));
    }
    changed
}

fn copy_pair(number: u32, pair: &[u8], config: &Config, out: &mut Vec<u8>) -> bool {
    let (key, value) = view::key_value(pair);
    match (config.redact.of(key), Value::read(value)) {
        (Some(Redaction::Drop), _) => true,
        (Some(Redaction::Shorten(limit)), Value::Text(text)) if text.len() > limit => {
            attribute(out, number, &view::text(key), Value::Text(shortened(text, limit)));
            true
        }
        // These have no start that could stand for the whole.
        (Some(Redaction::Shorten(limit)), Value::Array(all) | Value::Map(all) | Value::Bytes(all))
            if all.len() > limit =>
        {
            true
        }
        (_, Value::Array(_) | Value::Map(_)) => nested(out, number, |out| copy(Message::KeyValue, pair, config, out)),
        _ => {
            put(out, number, Wire::Bytes(pair));
            false
        }
    }
}

/// At most `limit` bytes, cut between characters.
fn shortened(text: &[u8], limit: usize) -> &[u8] {
    let starts_character = |at: &usize| text.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
    &text[..(0..=limit.min(text.len())).rfind(starts_character).unwrap_or(0)]
}
