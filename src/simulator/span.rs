//! Encodes one span.

use crate::ids::{SpanId, SpanRef};
use crate::otlp::build::{attribute, nested};
use crate::otlp::view::{Kind, Status, Value};
use crate::otlp::wire::{Wire, put};
use crate::time::Timestamp;

const SAMPLED: u32 = 0x101;
const SAMPLED_WITH_REMOTE_PARENT: u32 = 0x301;

pub(super) struct Span {
    pub id: SpanId,
    pub end: Timestamp,
    pub bytes: Vec<u8>,
}

impl Span {
    pub fn new(id: SpanRef, parent: Option<SpanId>, name: &str, kind: Kind, start: Timestamp, end: Timestamp) -> Self {
        let mut bytes = Vec::with_capacity(768);
        put(&mut bytes, 1, Wire::Bytes(&id.trace.0));
        put(&mut bytes, 2, Wire::Bytes(&id.span.0));
        if let Some(parent) = parent {
            put(&mut bytes, 4, Wire::Bytes(&parent.0));
        }
        put(&mut bytes, 5, Wire::Bytes(name.as_bytes()));
        put(&mut bytes, 6, Wire::Varint(kind as u64));
        put(&mut bytes, 7, Wire::Fixed64(start.0 as u64));
        put(&mut bytes, 8, Wire::Fixed64(end.0 as u64));
        put(&mut bytes, 16, Wire::Fixed32(if kind == Kind::Consumer { SAMPLED_WITH_REMOTE_PARENT } else { SAMPLED }));
        Self { id: id.span, end, bytes }
    }

    pub fn with(mut self, key: &str, value: Value<'_>) -> Self {
        attribute(&mut self.bytes, 9, key, value);
        self
    }

    pub fn text(self, key: &str, text: &str) -> Self {
        self.with(key, Value::Text(text.as_bytes()))
    }

    pub fn int(self, key: &str, number: i64) -> Self {
        self.with(key, Value::Int(number))
    }

    pub fn status(mut self, status: Status) -> Self {
        nested(&mut self.bytes, 15, |message| put(message, 3, Wire::Varint(status as u64)));
        self
    }

    pub fn exception(mut self, class: &str, message: &str) -> Self {
        let frames = "\tat Illuminate.Container.BoundMethod.call(BoundMethod.php:36)\n\
                      \tat Illuminate.Pipeline.Pipeline.then(Pipeline.php:137)\n\
                      \tat Illuminate.Queue.Worker.process(Worker.php:451)\n";
        let stacktrace = format!("{}: {message}\n{}", class.replace('\\', "."), frames.repeat(13));
        nested(&mut self.bytes, 11, |event| {
            put(event, 1, Wire::Fixed64(self.end.0 as u64));
            put(event, 2, Wire::Bytes(b"exception"));
            attribute(event, 3, "exception.type", Value::Text(class.as_bytes()));
            attribute(event, 3, "exception.message", Value::Text(message.as_bytes()));
            attribute(event, 3, "exception.stacktrace", Value::Text(stacktrace.as_bytes()));
        });
        self
    }
}
