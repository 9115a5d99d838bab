//! Borrowed views over a validated `ExportTraceServiceRequest`. Strings stay bytes: senders cut them in the middle of
//! a character, and that must not cost a batch.

use std::borrow::Cow;

use super::wire::{Fields, Wire};
use crate::ids::{SpanId, SpanRef, TraceId};
use crate::time::Timestamp;

pub fn resources(request: &[u8]) -> impl Iterator<Item = ResourceSpans<'_>> {
    Fields(request).repeated(1).map(|bytes| ResourceSpans(Fields(bytes)))
}

#[derive(Clone, Copy)]
pub struct ResourceSpans<'a>(Fields<'a>);

impl<'a> ResourceSpans<'a> {
    /// The encoded `Resource`.
    pub fn resource(self) -> &'a [u8] {
        self.0.single(1)
    }

    pub fn schema_url(self) -> &'a [u8] {
        self.0.single(3)
    }

    pub fn scopes(self) -> impl Iterator<Item = ScopeSpans<'a>> {
        self.0.repeated(2).map(|bytes| ScopeSpans(Fields(bytes)))
    }
}

#[derive(Clone, Copy)]
pub struct ScopeSpans<'a>(Fields<'a>);

impl<'a> ScopeSpans<'a> {
    /// The encoded `InstrumentationScope`.
    pub fn scope(self) -> &'a [u8] {
        self.0.single(1)
    }

    pub fn schema_url(self) -> &'a [u8] {
        self.0.single(3)
    }

    /// The encoded spans.
    pub fn spans(self) -> impl Iterator<Item = &'a [u8]> {
        self.0.repeated(2)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Unspecified,
    Internal,
    Server,
    Client,
    Producer,
    Consumer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Unset,
    Ok,
    Error,
}

#[derive(Clone, Debug)]
pub struct Span<'a> {
    pub id: SpanRef,
    pub parent: Option<SpanId>,
    pub name: &'a [u8],
    pub kind: Kind,
    pub start: Timestamp,
    pub end: Timestamp,
    pub status: Status,
    pub status_message: &'a [u8],
    pub trace_state: &'a [u8],
    pub flags: u32,
    /// The attributes, events and links that the sender dropped.
    pub dropped: u32,
    pub bytes: &'a [u8],
    /// The fields from the first event, and from the first link, on.
    events: Fields<'a>,
    links: Fields<'a>,
}

impl<'a> Span<'a> {
    /// Reads a span in one pass, handing each attribute's key and encoded value to `visit`. None if an id is invalid.
    #[inline]
    pub fn read(bytes: &'a [u8], mut visit: impl FnMut(&'a [u8], &'a [u8])) -> Option<Self> {
        let (mut trace, mut id): (&[u8], &[u8]) = (&[], &[]);
        let mut span = Self {
            id: SpanRef { trace: TraceId([0; 16]), span: SpanId([0; 8]) },
            parent: None,
            name: &[],
            kind: Kind::Unspecified,
            start: Timestamp(0),
            end: Timestamp(0),
            status: Status::Unset,
            status_message: &[],
            trace_state: &[],
            flags: 0,
            dropped: 0,
            bytes,
            events: Fields::default(),
            links: Fields::default(),
        };
        let mut fields = Fields(bytes);
        loop {
            let rest = fields;
            let Some(field) = fields.next() else { break };
            match field {
                (9, Wire::Bytes(pair)) => {
                    let (key, value) = key_value(pair);
                    visit(key, value);
                }
                (1, Wire::Bytes(bytes)) => trace = bytes,
                (2, Wire::Bytes(bytes)) => id = bytes,
                (3, Wire::Bytes(bytes)) => span.trace_state = bytes,
                (4, Wire::Bytes(bytes)) => span.parent = nonzero(bytes).map(SpanId),
                (5, Wire::Bytes(bytes)) => span.name = bytes,
                (6, Wire::Varint(kind)) => span.kind = Kind::from(kind),
                (7, Wire::Fixed64(nanos)) => span.start = timestamp(nanos),
                (8, Wire::Fixed64(nanos)) => span.end = timestamp(nanos),
                (10 | 12 | 14, Wire::Varint(count)) => span.dropped = span.dropped.saturating_add(count as u32),
                (11, _) if span.events.0.is_empty() => span.events = rest,
                (13, _) if span.links.0.is_empty() => span.links = rest,
                (15, Wire::Bytes(status)) => span.read_status(status),
                (16, Wire::Fixed32(flags)) => span.flags = flags,
                _ => {}
            }
        }
        span.id = span_ref(trace, id)?;
        Some(span)
    }

    fn read_status(&mut self, status: &'a [u8]) {
        for field in Fields(status) {
            match field {
                (2, Wire::Bytes(message)) => self.status_message = message,
                (3, Wire::Varint(1)) => self.status = Status::Ok,
                (3, Wire::Varint(2)) => self.status = Status::Error,
                _ => {}
            }
        }
    }

    pub fn attributes(&self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> + use<'a> {
        attributes(self.bytes, 9)
    }

    pub fn events(&self) -> impl Iterator<Item = Event<'a>> + use<'a> {
        self.events.repeated(11).map(Event)
    }

    pub fn links(&self) -> impl Iterator<Item = Link<'a>> + use<'a> {
        self.links.repeated(13).map(Link)
    }
}

impl From<u64> for Kind {
    fn from(number: u64) -> Self {
        match number {
            1 => Self::Internal,
            2 => Self::Server,
            3 => Self::Client,
            4 => Self::Producer,
            5 => Self::Consumer,
            _ => Self::Unspecified,
        }
    }
}

fn timestamp(nanos: u64) -> Timestamp {
    Timestamp(i64::try_from(nanos).unwrap_or(i64::MAX))
}

fn nonzero<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    bytes.try_into().ok().filter(|id| *id != [0; N])
}

fn span_ref(trace: &[u8], span: &[u8]) -> Option<SpanRef> {
    Some(SpanRef { trace: TraceId(nonzero(trace)?), span: SpanId(nonzero(span)?) })
}

#[derive(Clone, Copy)]
pub struct Event<'a>(&'a [u8]);

impl<'a> Event<'a> {
    pub fn time(self) -> Timestamp {
        let time = Fields(self.0).find_map(|field| match field {
            (1, Wire::Fixed64(nanos)) => Some(timestamp(nanos)),
            _ => None,
        });
        time.unwrap_or_default()
    }

    pub fn name(self) -> &'a [u8] {
        Fields(self.0).single(2)
    }

    pub fn attributes(self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        attributes(self.0, 3)
    }

    pub fn get(self, key: &str) -> Option<Value<'a>> {
        self.attributes().find(|(found, _)| *found == key.as_bytes()).map(|(_, value)| value)
    }
}

#[derive(Clone, Copy)]
pub struct Link<'a>(&'a [u8]);

impl<'a> Link<'a> {
    pub fn target(self) -> Option<SpanRef> {
        span_ref(Fields(self.0).single(1), Fields(self.0).single(2))
    }

    pub fn attributes(self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        attributes(self.0, 4)
    }
}

/// The attributes that `message` holds in its field `number`.
pub fn attributes(message: &[u8], number: u32) -> impl Iterator<Item = (&[u8], Value<'_>)> {
    Fields(message).repeated(number).map(|pair| {
        let (key, value) = key_value(pair);
        (key, Value::read(value))
    })
}

/// A `KeyValue`'s key and encoded value.
#[inline(always)]
pub fn key_value(pair: &[u8]) -> (&[u8], &[u8]) {
    short_pair(pair).unwrap_or_else(|| any_pair(pair))
}

/// Most pairs are a short key and then a short value, which need no general walk.
#[inline(always)]
pub(super) fn short_pair(pair: &[u8]) -> Option<(&[u8], &[u8])> {
    let [0x0a, key_length @ 0..0x80, rest @ ..] = pair else { return None };
    let (key, [0x12, length @ 0..0x80, value @ ..]) = rest.split_at_checked(usize::from(*key_length))? else {
        return None;
    };
    (value.len() == usize::from(*length)).then_some((key, value))
}

fn any_pair(pair: &[u8]) -> (&[u8], &[u8]) {
    let (mut key, mut value): (&[u8], &[u8]) = (&[], &[]);
    for field in Fields(pair) {
        match field {
            (1, Wire::Bytes(bytes)) => key = bytes,
            (2, Wire::Bytes(bytes)) => value = bytes,
            _ => {}
        }
    }
    (key, value)
}

/// An `AnyValue`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Empty,
    Text(&'a [u8]),
    Bool(bool),
    Int(i64),
    Double(f64),
    /// An encoded `ArrayValue`.
    Array(&'a [u8]),
    /// An encoded `KeyValueList`.
    Map(&'a [u8]),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    #[inline]
    pub fn read(bytes: &'a [u8]) -> Self {
        match bytes {
            [0x0a, length @ 0..0x80, text @ ..] if text.len() == usize::from(*length) => Self::Text(text),
            _ => Self::read_any(bytes),
        }
    }

    fn read_any(bytes: &'a [u8]) -> Self {
        Fields(bytes).fold(Self::Empty, |value, field| match field {
            (1, Wire::Bytes(text)) => Self::Text(text),
            (2, Wire::Varint(flag)) => Self::Bool(flag != 0),
            (3, Wire::Varint(number)) => Self::Int(number as i64),
            (4, Wire::Fixed64(bits)) => Self::Double(f64::from_bits(bits)),
            (5, Wire::Bytes(array)) => Self::Array(array),
            (6, Wire::Bytes(map)) => Self::Map(map),
            (7, Wire::Bytes(bytes)) => Self::Bytes(bytes),
            _ => value,
        })
    }

    /// A string, or a scalar written out.
    pub fn text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Text(bytes) => Some(text(bytes)),
            Self::Bool(flag) => Some(flag.to_string().into()),
            Self::Int(number) => Some(number.to_string().into()),
            Self::Double(number) => Some(number.to_string().into()),
            _ => None,
        }
    }

    /// A number, also one sent as a string.
    pub fn number(self) -> Option<f64> {
        let number = match self {
            Self::Int(number) => Some(number as f64),
            Self::Double(number) => Some(number),
            Self::Text(bytes) => text(bytes).trim().parse().ok(),
            _ => None,
        };
        number.filter(|number| number.is_finite())
    }

    /// A boolean, also one sent as a string or as 0 or 1.
    pub fn flag(self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(flag),
            Self::Int(1) | Self::Text(b"true" | b"True" | b"1") => Some(true),
            Self::Int(0) | Self::Text(b"false" | b"False" | b"0") => Some(false),
            _ => None,
        }
    }

    /// An array's items; none for any other value.
    pub fn items(self) -> impl Iterator<Item = Value<'a>> {
        let array = if let Self::Array(array) = self { array } else { &[] };
        Fields(array).repeated(1).map(Self::read)
    }
}

/// Bytes as text, with U+FFFD for what is not UTF-8.
#[inline]
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    // `from_utf8` is several times as fast on valid text.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
