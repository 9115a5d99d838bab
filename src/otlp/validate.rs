//! The one pass that a request gets before it enters the log.
//!
//! What passes reads the same through [`super::view`] as through any protobuf library, except that its strings need
//! not be UTF-8. To that end a field that may appear once is refused when it appears twice: libraries merge the two,
//! and no encoder writes them.

use bytes::Bytes;

use super::rewrite::retain_spans;
use super::schema::{MAX_DEPTH, Message, Type};
use super::view::short_pair;
use super::wire::{Fields, Wire, WireError};
use crate::time::Timestamp;

/// What the JSON reader writes for an id that is not hex, so that its span can be refused alone.
pub(super) const NOT_HEX: &[u8] = b"not hex";

/// With the next, this bounds the row that a span becomes.
const MAX_SPAN_BYTES: usize = 16 << 20;
/// An event with a time takes more than this, and so does a link with an id.
const MIN_BYTES_PER_EVENT: usize = 10;

/// Why a whole request is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the {0:?} message is not protobuf: {1}")]
    Wire(Message, WireError),
    #[error("field {1} of the {0:?} message has the wrong wire type or is out of range")]
    WrongType(Message, u32),
    #[error("field {1} of the {0:?} message repeats a value that may be given only once")]
    Repeated(Message, u32),
    #[error("an attribute is nested too deeply; the limit is 30 levels")]
    TooDeep,
    #[error("it stands for over {0} MiB, as each span's row repeats its resource and scope; send smaller batches")]
    Inflated(u64),
}

/// Why one span is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("its {0} is not hex, as OTLP/JSON requires (base64 is not allowed)")]
    NotHex(&'static str),
    #[error("its {id} has {actual} bytes, not {expected}")]
    IdLength { id: &'static str, expected: usize, actual: usize },
    #[error("its {0} is all zeros")]
    ZeroId(&'static str),
    #[error("its time stamp {0} is too far in the future; check the sender's clock, or raise limits.max_future")]
    Future(Timestamp),
    #[error("it has {0} bytes, and the limit for one span is {limit} MiB", limit = MAX_SPAN_BYTES >> 20)]
    TooLarge(usize),
    #[error("it consists of {0} events or links with next to nothing in them")]
    Hollow(usize),
}

/// The spans that were left out of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refused {
    pub count: u64,
    /// The start of the first one's name.
    pub name: String,
    pub flaw: Flaw,
}

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.count {
            1 => write!(f, "the span {:?} was refused: {}", self.name, self.flaw),
            count => write!(f, "{count} spans were refused; the first is {:?}: {}", self.name, self.flaw),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Validated {
    /// The request without the spans that were refused.
    pub request: Bytes,
    /// How many spans it holds.
    pub spans: u64,
    pub refused: Option<Refused>,
}

/// Checks an `ExportTraceServiceRequest`, and takes out the spans with a [`Flaw`], such as a time after `latest`.
pub fn traces(request: Bytes, latest: Timestamp) -> Result<Validated, Malformed> {
    let mut tally = Tally { latest, spans: 0, refused: None, repeated_bytes: 0 };
    tally.container(Message::Request, &request, 0)?;
    let allowed = (100 * request.len() as u64).clamp(16 << 20, 1 << 30);
    if tally.repeated_bytes > allowed {
        return Err(Malformed::Inflated(allowed >> 20));
    }
    let request = match tally.refused {
        None => request,
        Some(_) => retain_spans(&request, |span| check_span(span, latest) == Ok(Ok(()))).into(),
    };
    Ok(Validated { request, spans: tally.spans, refused: tally.refused })
}

/// Checks only the outermost fields of a request whose content is not used.
pub fn framing(request: &[u8]) -> Result<(), Malformed> {
    each_field(Message::Request, request, |_, _, _| Ok(()))
}

struct Tally {
    latest: Timestamp,
    spans: u64,
    refused: Option<Refused>,
    /// Each resource and scope, once for each of its spans.
    repeated_bytes: u64,
}

impl Tally {
    fn container(&mut self, message: Message, bytes: &[u8], depth: u32) -> Result<(), Malformed> {
        let (spans_before, mut shared_bytes) = (self.spans, 0);
        each_field(message, bytes, |_, holds, value| match (holds, value) {
            (Type::Nested(Message::Span), Wire::Bytes(span)) => self.span(span),
            (Type::Nested(inner), Wire::Bytes(bytes)) => match inner {
                Message::ResourceSpans | Message::ScopeSpans => self.container(inner, bytes, depth + 1),
                _ => {
                    shared_bytes = bytes.len() as u64;
                    check(inner, bytes, depth + 1)
                }
            },
            _ => Ok(()),
        })?;
        self.repeated_bytes += shared_bytes * (self.spans - spans_before);
        Ok(())
    }

    fn span(&mut self, span: &[u8]) -> Result<(), Malformed> {
        match (check_span(span, self.latest)?, &mut self.refused) {
            (Ok(()), _) => self.spans += 1,
            (Err(_), Some(refused)) => refused.count += 1,
            (Err(flaw), none) => {
                let name = Fields(span).single(5);
                let name = String::from_utf8_lossy(&name[..name.len().min(100)]).into_owned();
                *none = Some(Refused { count: 1, name, flaw });
            }
        }
        Ok(())
    }
}

fn check_span(span: &[u8], latest: Timestamp) -> Result<Result<(), Flaw>, Malformed> {
    const DEPTH_INSIDE_SPAN: u32 = 4;
    let (mut trace_id, mut span_id): (&[u8], &[u8]) = (&[], &[]);
    let (mut last_time, mut events_and_links) = (0, 0);
    let mut references = Ok(());
    each_field(Message::Span, span, |number, holds, value| {
        match (number, holds, value) {
            (_, Type::Nested(inner), Wire::Bytes(bytes)) => {
                check_nested(inner, bytes, DEPTH_INSIDE_SPAN)?;
                events_and_links += usize::from(matches!(inner, Message::Event | Message::Link));
                if inner == Message::Link {
                    references = references
                        .and(optional_id("link's trace id", Fields(bytes).single(1), 16))
                        .and(optional_id("link's span id", Fields(bytes).single(2), 8));
                }
            }
            (1, _, Wire::Bytes(id)) => trace_id = id,
            (2, _, Wire::Bytes(id)) => span_id = id,
            (4, _, Wire::Bytes(id)) => references = references.and(optional_id("parent span id", id, 8)),
            (_, _, Wire::Fixed64(nanos)) => last_time = last_time.max(nanos),
            _ => {}
        }
        Ok(())
    })?;
    let last_time = Timestamp(i64::try_from(last_time).unwrap_or(i64::MAX));
    let in_time = if last_time > latest { Err(Flaw::Future(last_time)) } else { Ok(()) };
    let in_size = match span.len() {
        bytes if bytes > MAX_SPAN_BYTES => Err(Flaw::TooLarge(bytes)),
        bytes if bytes < events_and_links * MIN_BYTES_PER_EVENT => Err(Flaw::Hollow(events_and_links)),
        _ => Ok(()),
    };
    let ids = required_id("trace id", trace_id, 16).and(required_id("span id", span_id, 8)).and(references);
    Ok(ids.and(in_time).and(in_size))
}

#[inline]
fn required_id(id: &'static str, bytes: &[u8], expected: usize) -> Result<(), Flaw> {
    match bytes.len() {
        actual if actual != expected => Err(misfit(id, bytes, expected)),
        _ if bytes.iter().all(|byte| *byte == 0) => Err(Flaw::ZeroId(id)),
        _ => Ok(()),
    }
}

#[inline]
fn optional_id(id: &'static str, bytes: &[u8], expected: usize) -> Result<(), Flaw> {
    if bytes.is_empty() || bytes.len() == expected { Ok(()) } else { Err(misfit(id, bytes, expected)) }
}

#[cold]
fn misfit(id: &'static str, bytes: &[u8], expected: usize) -> Flaw {
    if bytes == NOT_HEX { Flaw::NotHex(id) } else { Flaw::IdLength { id, expected, actual: bytes.len() } }
}

#[inline(always)]
fn check_nested(message: Message, bytes: &[u8], depth: u32) -> Result<(), Malformed> {
    if message == Message::KeyValue && depth < MAX_DEPTH && is_plain_attribute(bytes) {
        return Ok(());
    }
    check(message, bytes, depth)
}

/// Most of a request is short keys with a short string or a small number, which need no general walk.
#[inline(always)]
fn is_plain_attribute(pair: &[u8]) -> bool {
    match short_pair(pair) {
        Some((_, [0x0a, length, text @ ..])) => text.len() == usize::from(*length),
        Some((_, [0x10 | 0x18, 0..0x80] | [0x18, 0x80..=0xff, 0..0x80])) => true,
        _ => false,
    }
}

fn check(message: Message, bytes: &[u8], depth: u32) -> Result<(), Malformed> {
    if depth > MAX_DEPTH {
        return Err(Malformed::TooDeep);
    }
    each_field(message, bytes, |_, holds, value| match (holds, value) {
        (Type::Nested(inner), Wire::Bytes(bytes)) => check_nested(inner, bytes, depth + 1),
        _ => Ok(()),
    })
}

/// Visits the known fields of one message, each once it is known to have its type.
#[inline(always)]
fn each_field<'a>(
    message: Message,
    bytes: &'a [u8],
    mut visit: impl FnMut(u32, Type, Wire<'a>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    let mut fields = Fields(bytes);
    let mut seen = 0u32;
    while let Some((number, value)) = fields.try_next().map_err(|error| Malformed::Wire(message, error))? {
        let Some(field) = message.field(number) else { continue };
        if !fits(field.holds, value) {
            return Err(Malformed::WrongType(message, number));
        }
        if !field.repeated {
            // The fields of an `AnyValue` exclude each other.
            let bit = if message == Message::AnyValue { 1 } else { 1 << number };
            if seen & bit != 0 {
                return Err(Malformed::Repeated(message, number));
            }
            seen |= bit;
        }
        visit(number, field.holds, value)?;
    }
    Ok(())
}

#[inline(always)]
fn fits(holds: Type, value: Wire<'_>) -> bool {
    match (value, holds) {
        (Wire::Varint(number), Type::Enum(_)) => i32::try_from(number as i64).is_ok(),
        (Wire::Bytes(_), Type::Nested(_) | Type::Text | Type::Id | Type::Bytes)
        | (Wire::Varint(_), Type::Bool | Type::Int32 | Type::Int64 | Type::Uint32)
        | (Wire::Fixed64(_), Type::Fixed64 | Type::Double)
        | (Wire::Fixed32(_), Type::Fixed32) => true,
        _ => false,
    }
}
