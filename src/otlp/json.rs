//! OTLP/JSON, written straight to protobuf so that one path follows.
//!
//! It reads all of proto3 JSON: numbers as strings, `null` for any field, enum names, `snake_case` keys and every
//! kind of base64. Ids are hex, as OTLP demands.

use std::ops::{Deref, DerefMut};

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::build::nested;
use super::schema::{Field, MAX_DEPTH, Message, Type};
use super::validate::{Malformed, NOT_HEX};
use super::wire::{Wire, put};

const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
const BASE64: [GeneralPurpose; 2] =
    [GeneralPurpose::new(&STANDARD, ANY_PADDING), GeneralPurpose::new(&URL_SAFE, ANY_PADDING)];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid OTLP/JSON at byte {offset}: {problem}")]
pub struct JsonError {
    pub offset: usize,
    pub problem: String,
    broken_character: bool,
}

impl From<JiterError> for Box<JsonError> {
    fn from(error: JiterError) -> Self {
        use JsonErrorType::{InvalidUnicodeCodePoint, LoneLeadingSurrogateInHexEscape, UnexpectedEndOfHexEscape};
        let broken_character = matches!(
            error.error_type,
            JiterErrorType::JsonError(
                InvalidUnicodeCodePoint | LoneLeadingSurrogateInHexEscape | UnexpectedEndOfHexEscape
            )
        );
        Box::new(JsonError { offset: error.index, problem: error.error_type.to_string(), broken_character })
    }
}

/// Boxed, since it is returned from every value read.
type Step<T = ()> = Result<T, Box<JsonError>>;

/// An `ExportTraceServiceRequest` as protobuf, which has yet to be validated.
pub fn traces(json: &[u8]) -> Result<Vec<u8>, JsonError> {
    forgiving(json, transcode)
}

/// Checks only that a request whose content is not used is JSON.
pub fn framing(json: &[u8]) -> Result<(), JsonError> {
    forgiving(json, |json| {
        let mut input = Input::new(json);
        input.next_skip()?;
        Ok(input.finish()?)
    })
}

/// Senders cut strings in the middle of a character, and that must not cost a batch.
fn forgiving<T>(json: &[u8], read: impl Fn(&[u8]) -> Step<T>) -> Result<T, JsonError> {
    match read(if json.is_empty() { b"{}" } else { json }) {
        Err(error) if error.broken_character => read(&mend_characters(json)),
        result => result,
    }
    .map_err(|error| *error)
}

fn transcode(json: &[u8]) -> Step<Vec<u8>> {
    let mut input = Input::new(json);
    let mut out = Vec::with_capacity(json.len() / 2);
    let read = object(&mut input, Message::Request, &mut out, 0).and_then(|()| Ok(input.finish()?));
    read.map(|()| out).map_err(|error| {
        let offset = error.offset + json.len() - input.text.len();
        Box::new(JsonError { offset, ..*error })
    })
}

/// A parser that can pass over known text. It counts its offsets from the last such place.
struct Input<'a> {
    text: &'a [u8],
    parser: Jiter<'a>,
}

impl<'a> Input<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { text, parser: Jiter::new(text).with_allow_inf_nan() }
    }

    /// Passes over `known`, if that comes next and a string follows it.
    #[inline(always)]
    fn skip_to_string(&mut self, known: &str) -> bool {
        let rest = self.text[self.parser.current_index()..].strip_prefix(known.as_bytes());
        rest.filter(|rest| rest.starts_with(b"\"")).map(|rest| *self = Self::new(rest)).is_some()
    }
}

impl<'a> Deref for Input<'a> {
    type Target = Jiter<'a>;

    fn deref(&self) -> &Jiter<'a> {
        &self.parser
    }
}

impl DerefMut for Input<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.parser
    }
}

/// The text with U+FFFD for bytes that are not UTF-8, and for escaped halves of surrogate pairs.
fn mend_characters(json: &[u8]) -> Vec<u8> {
    let mut text = String::from_utf8_lossy(json).into_owned().into_bytes();
    let escaped = |text: &[u8], at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        match (escaped(&text, at), escaped(&text, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at += 6,
            (Some(0xd800..=0xdfff), _) => text[at..at + 6].copy_from_slice(b"\\ufffd"),
            _ => {}
        }
        at += 2;
    }
    text
}

fn object(input: &mut Input<'_>, message: Message, out: &mut Vec<u8>, depth: u32) -> Step {
    if depth > MAX_DEPTH {
        return Err(invalid(input.current_index(), Malformed::TooDeep.to_string()));
    }
    // Most of a request is attributes, and most of an attribute is the same text as in every other.
    if message == Message::KeyValue && depth < MAX_DEPTH && input.skip_to_string(r#"{"key":"#) {
        put(out, 1, Wire::Bytes(input.known_str()?.as_bytes()));
        if input.skip_to_string(r#","value":{"stringValue":"#) {
            nested(out, 2, |out| {
                put(out, 1, Wire::Bytes(input.known_str()?.as_bytes()));
                later_members(input, Message::AnyValue, out, depth + 1)
            })?;
        }
    } else {
        let Some(field) = input.next_object()?.map(|key| field_named(message, key)) else { return Ok(()) };
        member(input, field, out, depth)?;
    }
    later_members(input, message, out, depth)
}

#[inline(always)]
fn later_members(input: &mut Input<'_>, message: Message, out: &mut Vec<u8>, depth: u32) -> Step {
    while let Some(field) = input.next_key()?.map(|key| field_named(message, key)) {
        member(input, field, out, depth)?;
    }
    Ok(())
}

fn member(input: &mut Input<'_>, field: Option<&Field>, out: &mut Vec<u8>, depth: u32) -> Step {
    match (field, input.peek()?) {
        (None, peek) | (_, peek @ Peek::Null) => input.known_skip(peek)?,
        (Some(field), _) if field.repeated => {
            let mut item = input.next_array()?;
            while let Some(peek) = item {
                value(input, peek, field, out, depth)?;
                item = input.array_step()?;
            }
        }
        (Some(field), peek) => value(input, peek, field, out, depth)?,
    }
    Ok(())
}

#[inline]
fn field_named(message: Message, key: &str) -> Option<&'static Field> {
    let fields = message.fields();
    fields.iter().find(|field| field.name == key).or_else(|| {
        let letters = || key.bytes().filter(|byte| *byte != b'_');
        fields.iter().find(|field| field.name.bytes().map(|byte| byte.to_ascii_lowercase()).eq(letters()))
    })
}

fn value(input: &mut Input<'_>, peek: Peek, field: &Field, out: &mut Vec<u8>, depth: u32) -> Step {
    let offset = input.current_index();
    let expected = |what: &str| invalid(offset, format!("{} must be {what}", field.name));
    match field.holds {
        Type::Nested(_) if peek == Peek::Null => {
            input.known_null()?;
            put(out, field.number, Wire::Bytes(&[]));
        }
        Type::Nested(message) => nested(out, field.number, |out| object(input, message, out, depth + 1))?,
        Type::Text => put(out, field.number, Wire::Bytes(input.next_str()?.as_bytes())),
        Type::Id => {
            let (text, mut buffer) = (input.next_str()?, [0; 32]);
            let id = buffer.get_mut(..text.len() / 2).and_then(|id| hex::decode_to_slice(text, id).ok().map(|()| &*id));
            put(out, field.number, Wire::Bytes(id.unwrap_or(NOT_HEX)));
        }
        Type::Bytes => {
            let text = input.next_str()?;
            let bytes = BASE64.iter().find_map(|alphabet| alphabet.decode(text).ok());
            put(out, field.number, Wire::Bytes(&bytes.ok_or_else(|| expected("base64"))?));
        }
        Type::Bool => put(out, field.number, Wire::Varint(input.known_bool(peek)?.into())),
        holds => {
            let text = match peek {
                Peek::String => input.known_str()?.as_bytes(),
                _ => input.known_number_bytes(peek)?,
            };
            let number = number(holds, text).ok_or_else(|| expected("a number in the range of its type"))?;
            put(out, field.number, number);
        }
    }
    Ok(())
}

fn number(holds: Type, text: &[u8]) -> Option<Wire<'static>> {
    let text = str::from_utf8(text).ok()?;
    let int32 = || integer::<i32>(text).map(|number| i64::from(number) as u64);
    Some(match holds {
        Type::Double => Wire::Fixed64(text.parse::<f64>().ok()?.to_bits()),
        Type::Fixed64 => Wire::Fixed64(integer(text)?),
        Type::Fixed32 => Wire::Fixed32(integer(text)?),
        Type::Int64 => Wire::Varint(integer::<i64>(text)? as u64),
        Type::Uint32 => Wire::Varint(integer::<u32>(text)?.into()),
        Type::Enum(names) => {
            Wire::Varint(int32().or_else(|| Some(names.iter().position(|name| *name == text)? as u64))?)
        }
        _ => Wire::Varint(int32()?),
    })
}

/// A whole number, also one written as `5.0` or `1.7e18`.
fn integer<T: std::str::FromStr + TryFrom<i128>>(text: &str) -> Option<T> {
    text.parse().ok().or_else(|| {
        let float = text.parse::<f64>().ok().filter(|float| float.fract() == 0.0 && text.contains(['.', 'e', 'E']))?;
        T::try_from(float as i128).ok()
    })
}

#[cold]
fn invalid(offset: usize, problem: String) -> Box<JsonError> {
    Box::new(JsonError { offset, problem, broken_character: false })
}
