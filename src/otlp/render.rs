//! Attributes, events and links as the JSON that the `spans` table holds.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::view::{self, Span, Value};
use super::wire::Fields;

/// Builds one JSON text after another in the same buffer.
#[derive(Default)]
pub struct Json(Vec<u8>);

pub fn value(value: Value<'_>) -> String {
    Json::default().render(|json| json.value(value)).into_owned()
}

impl Json {
    pub fn attributes<'a>(&mut self, pairs: impl Iterator<Item = (&'a [u8], Value<'a>)>) -> Cow<'_, str> {
        self.render(|json| json.object(pairs))
    }

    /// Reads a span, and renders its attributes in the same pass.
    pub fn span<'a>(&mut self, bytes: &'a [u8]) -> Option<(Span<'a>, Cow<'_, str>)> {
        let mut span = None;
        let attributes = self.render(|json| {
            json.raw("{");
            span = Span::read(bytes, |key, value| {
                if json.0.len() > 1 {
                    json.raw(",");
                }
                json.member(key, Value::read(value));
            });
            json.raw("}");
        });
        Some((span?, attributes))
    }

    pub fn scope(&mut self, scope: &[u8]) -> Cow<'_, str> {
        self.render(|json| {
            json.raw(r#"{"name":"#).string(Fields(scope).single(1));
            json.raw(r#","version":"#).string(Fields(scope).single(2));
            json.raw(r#","attributes":"#).object(view::attributes(scope, 3));
            json.raw("}");
        })
    }

    pub fn events(&mut self, span: &Span<'_>) -> Cow<'_, str> {
        self.render(|json| {
            json.list(*b"[]", span.events(), |json, event| {
                json.raw(r#"{"time":""#).display(event.time());
                json.raw(r#"","name":"#).string(event.name());
                json.raw(r#","attributes":"#).object(event.attributes());
                json.raw("}");
            });
        })
    }

    pub fn links(&mut self, span: &Span<'_>) -> Cow<'_, str> {
        self.render(|json| {
            json.list(*b"[]", span.links(), |json, link| {
                json.raw("{");
                if let Some(target) = link.target() {
                    json.raw(r#""trace_id":""#).raw(&hex::encode(target.trace.0));
                    json.raw(r#"","span_id":""#).raw(&hex::encode(target.span.0)).raw(r#"","#);
                }
                json.raw(r#""attributes":"#).object(link.attributes());
                json.raw("}");
            });
        })
    }

    /// Checks UTF-8 once for the whole text, which is faster than once for each string in it.
    fn render(&mut self, write: impl FnOnce(&mut Self)) -> Cow<'_, str> {
        self.0.clear();
        write(self);
        view::text(&self.0)
    }

    fn object<'a>(&mut self, pairs: impl Iterator<Item = (&'a [u8], Value<'a>)>) {
        self.list(*b"{}", pairs, |json, (key, value)| json.member(key, value));
    }

    #[inline(always)]
    fn member(&mut self, key: &[u8], value: Value<'_>) {
        self.string(key);
        self.0.push(b':');
        match value {
            Value::Text(text) => self.string(text),
            other => self.value(other),
        }
    }

    fn list<T>(&mut self, [open, close]: [u8; 2], items: impl Iterator<Item = T>, write: impl Fn(&mut Self, T)) {
        self.0.push(open);
        for (index, item) in items.enumerate() {
            if index > 0 {
                self.0.push(b',');
            }
            write(self, item);
        }
        self.0.push(close);
    }

    fn value(&mut self, value: Value<'_>) {
        match value {
            Value::Text(text) => self.string(text),
            Value::Int(number) => _ = self.raw(itoa::Buffer::new().format(number)),
            Value::Bool(flag) => _ = self.raw(if flag { "true" } else { "false" }),
            Value::Double(number) => match serde_json::Number::from_f64(number) {
                Some(number) => self.display(number),
                None if number.is_nan() => self.string(b"NaN"),
                None => self.string(if number > 0.0 { b"Infinity" } else { b"-Infinity" }),
            },
            Value::Empty => _ = self.raw("null"),
            Value::Array(_) => self.list(*b"[]", value.items(), Self::value),
            Value::Map(pairs) => self.object(view::attributes(pairs, 1)),
            Value::Bytes(bytes) => self.string(BASE64_STANDARD.encode(bytes).as_bytes()),
        }
    }

    #[inline(always)]
    fn string(&mut self, text: &[u8]) {
        self.0.push(b'"');
        if is_short_and_plain(text) {
            self.0.extend_from_slice(text);
        } else {
            self.escape(text);
        }
        self.0.push(b'"');
    }

    fn escape(&mut self, mut text: &[u8]) {
        const CHUNK: usize = 32;
        let mut escaped = [0; CHUNK * 8];
        while !text.is_empty() {
            let plain = text.as_chunks::<CHUNK>().0.iter().take_while(|chunk| is_plain(chunk)).count() * CHUNK;
            let (plain, rest) = text.split_at(plain);
            self.0.extend_from_slice(plain);
            // JSON inside a string has a quote every few bytes, and a branch for each would be mispredicted.
            let (chunk, rest) = rest.split_at(rest.len().min(CHUNK));
            let mut length = 0;
            for spelling in chunk.iter().map(|byte| &SPELLINGS[usize::from(*byte)]) {
                escaped[length..length + 8].copy_from_slice(spelling);
                length += usize::from(spelling[7]);
            }
            self.0.extend_from_slice(&escaped[..length]);
            text = rest;
        }
    }

    fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    fn display(&mut self, value: impl std::fmt::Display) {
        write!(self.0, "{value}").expect("a Vec takes any write");
    }
}

/// How each byte is written in a string, and in the last place how long that is.
static SPELLINGS: [[u8; 8]; 256] = {
    let mut spellings = [[0; 8]; 256];
    let mut index = 0;
    while index < 256 {
        spellings[index] = match index as u8 {
            special @ (b'"' | b'\\') => [b'\\', special, 0, 0, 0, 0, 0, 2],
            b'\n' => [b'\\', b'n', 0, 0, 0, 0, 0, 2],
            control @ ..0x20 => [b'\\', b'u', b'0', b'0', b'0' + control / 16, b"0123456789abcdef"[index % 16], 0, 6],
            plain => [plain, 0, 0, 0, 0, 0, 0, 1],
        };
        index += 1;
    }
    spellings
};

/// Without a branch, so that the compiler tests all the bytes at once.
#[inline(always)]
fn is_plain<const N: usize>(bytes: &[u8; N]) -> bool {
    !bytes.iter().fold(false, |found, byte| found | (*byte < 0x20) | (*byte == b'"') | (*byte == b'\\'))
}

/// Most keys and values are. Two tests that overlap cover them, where a loop's end would be mispredicted.
#[inline(always)]
fn is_short_and_plain(text: &[u8]) -> bool {
    fn both_ends<const N: usize>(text: &[u8]) -> bool {
        text.first_chunk::<N>()
            .zip(text.last_chunk::<N>())
            .is_some_and(|(first, last)| is_plain(first) & is_plain(last))
    }
    match text.len() {
        4..8 => both_ends::<4>(text),
        8..16 => both_ends::<8>(text),
        16..32 => both_ends::<16>(text),
        32..=64 => both_ends::<32>(text),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_bytes_become_a_json_string_of_the_same_text(bytes in prop_oneof![
            prop::collection::vec(prop_oneof![0u8..0x60, any::<u8>()], 0..40),
            // Mostly plain, as the short ways need.
            prop::collection::vec(prop_oneof![1 => 0u8..0x60, 1 => any::<u8>(), 20 => b'a'..=b'z'], 0..80),
        ]) {
            let parsed: String = serde_json::from_str(&value(Value::Text(&bytes))).unwrap();
            prop_assert_eq!(parsed, String::from_utf8_lossy(&bytes));
        }
    }
}
