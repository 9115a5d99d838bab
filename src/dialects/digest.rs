//! Saves the facts that prompts, replies, payloads and error messages hold, before redaction removes the text.

use super::errors::CAUSE_DIGEST;
use super::laravel_redis::{self, COMMAND_DIGEST};
use super::llm::{CONTENT_DIGEST, FINISH_DIGEST};
use super::signal::{Note, Signal};
use super::{Reader, interpret};
use crate::config::attributes::AttributesConfig;
use crate::otlp::wire::{Wire, put};

/// Encoded attribute fields. Appended to the redacted span, they make it read as `span` does.
pub fn digest(span: &[u8], renamed: &AttributesConfig) -> Vec<u8> {
    let mut fields = Vec::new();
    let mut reader = Reader::new(renamed);
    let Some(span) = reader.read(&[], span) else { return fields };
    let mut add = |key: &str, text: &str| {
        let (mut value, mut pair) = (Vec::new(), Vec::new());
        put(&mut value, 1, Wire::Bytes(text.as_bytes()));
        put(&mut pair, 1, Wire::Bytes(key.as_bytes()));
        put(&mut pair, 2, Wire::Bytes(&value));
        put(&mut fields, 9, Wire::Bytes(&pair));
    };
    if let Some(gist) = laravel_redis::gist(&span) {
        add(COMMAND_DIGEST, &gist);
    }
    let (call, error) = match interpret(&span) {
        Signal::Call(call) => (Some(call.clone()), call.error),
        Signal::Ran(_, run) => (run.reply, run.error),
        Signal::Note(Note::Failed(error, _)) => (None, Some(error)),
        _ => (None, None),
    };
    if let Some(call) = call {
        add(CONTENT_DIGEST, call.content.as_str());
        call.finish_reason.into_iter().for_each(|reason| add(FINISH_DIGEST, &reason));
    }
    if let Some(cause) = error.and_then(|error| error.cause) {
        add(CAUSE_DIGEST, cause.as_str());
    }
    fields
}
