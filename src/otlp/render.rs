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
        self.list(*b"{}", pairs, |json, (key, value)| {
            json.string(key);
            json.0.push(b':');
            json.value(value);
        });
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

    fn string(&mut self, mut text: &[u8]) {
        self.0.push(b'"');
        loop {
            let (plain, rest) = text.split_at(plain_prefix(text));
            self.0.extend_from_slice(plain);
            let Some((&special, rest)) = rest.split_first() else { break };
            match special {
                b'"' | b'\\' => self.0.extend_from_slice(&[b'\\', special]),
                b'\n' => self.0.extend_from_slice(b"\\n"),
                _ => self.display(format_args!("\\u{special:04x}")),
            }
            text = rest;
        }
        self.0.push(b'"');
    }

    fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    fn display(&mut self, value: impl std::fmt::Display) {
        write!(self.0, "{value}").expect("a Vec takes any write");
    }
}

/// How many leading bytes need no escape. It tests eight at a time, since this is most of what keeping a span costs.
#[inline]
fn plain_prefix(text: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let (words, tail) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let special = below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1);
        if special != 0 {
            return index * 8 + special.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().position(|&byte| byte < 0x20 || byte == b'"' || byte == b'\\').unwrap_or(tail.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_bytes_become_a_json_string_of_the_same_text(bytes in prop::collection::vec(prop_oneof![0u8..0x60, any::<u8>()], 0..40)) {
            let parsed: String = serde_json::from_str(&value(Value::Text(&bytes))).unwrap();
            prop_assert_eq!(parsed, String::from_utf8_lossy(&bytes));
        }
    }
}
