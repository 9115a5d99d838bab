//! The messages of an OTLP trace request, declared once for the validator, the JSON reader and redaction.

/// How deep messages may nest. It leaves an attribute at least 30 levels, and is under the limit of other decoders.
pub const MAX_DEPTH: u32 = 99;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    Request,
    ResourceSpans,
    Resource,
    EntityRef,
    ScopeSpans,
    Scope,
    Span,
    Event,
    Link,
    Status,
    KeyValue,
    AnyValue,
    ArrayValue,
    KeyValueList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Text,
    /// Bytes that JSON writes in hex.
    Id,
    Bytes,
    Bool,
    Int32,
    Int64,
    Uint32,
    /// With the names of its values from 0 on.
    Enum(&'static [&'static str]),
    Fixed32,
    Fixed64,
    Double,
    Nested(Message),
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub number: u32,
    /// As JSON spells it.
    pub name: &'static str,
    pub holds: Type,
    pub repeated: bool,
}

const fn one(number: u32, name: &'static str, holds: Type) -> Field {
    Field { number, name, holds, repeated: false }
}

const fn many(number: u32, name: &'static str, holds: Type) -> Field {
    Field { number, name, holds, repeated: true }
}

const fn attributes(number: u32) -> Field {
    many(number, "attributes", Type::Nested(Message::KeyValue))
}

const fn dropped_attributes(number: u32) -> Field {
    one(number, "droppedAttributesCount", Type::Uint32)
}

const SPAN_KINDS: &[&str] = &[
    "SPAN_KIND_UNSPECIFIED",
    "SPAN_KIND_INTERNAL",
    "SPAN_KIND_SERVER",
    "SPAN_KIND_CLIENT",
    "SPAN_KIND_PRODUCER",
    "SPAN_KIND_CONSUMER",
];
const STATUS_CODES: &[&str] = &["STATUS_CODE_UNSET", "STATUS_CODE_OK", "STATUS_CODE_ERROR"];

impl Message {
    #[inline]
    pub fn field(self, number: u32) -> Option<&'static Field> {
        let fields = self.fields();
        fields.get(number.checked_sub(fields.first()?.number)? as usize)
    }

    /// Its fields, whose numbers are consecutive.
    #[rustfmt::skip]
    #[inline]
    pub const fn fields(self) -> &'static [Field] {
        use Message::*;
        use Type::*;
        match self {
            Request => const { &[many(1, "resourceSpans", Nested(ResourceSpans))] },
            ResourceSpans => const { &[
                one(1, "resource", Nested(Resource)),
                many(2, "scopeSpans", Nested(ScopeSpans)),
                one(3, "schemaUrl", Text),
            ] },
            Resource => const { &[attributes(1), dropped_attributes(2), many(3, "entityRefs", Nested(EntityRef))] },
            EntityRef => const { &[
                one(1, "schemaUrl", Text),
                one(2, "type", Text),
                many(3, "idKeys", Text),
                many(4, "descriptionKeys", Text),
            ] },
            ScopeSpans => const { &[
                one(1, "scope", Nested(Scope)),
                many(2, "spans", Nested(Span)),
                one(3, "schemaUrl", Text),
            ] },
            Scope => const { &[one(1, "name", Text), one(2, "version", Text), attributes(3), dropped_attributes(4)] },
            Span => const { &[
                one(1, "traceId", Id),
                one(2, "spanId", Id),
                one(3, "traceState", Text),
                one(4, "parentSpanId", Id),
                one(5, "name", Text),
                one(6, "kind", Enum(SPAN_KINDS)),
                one(7, "startTimeUnixNano", Fixed64),
                one(8, "endTimeUnixNano", Fixed64),
                attributes(9),
                dropped_attributes(10),
                many(11, "events", Nested(Event)),
                one(12, "droppedEventsCount", Uint32),
                many(13, "links", Nested(Link)),
                one(14, "droppedLinksCount", Uint32),
                one(15, "status", Nested(Status)),
                one(16, "flags", Fixed32),
            ] },
            Event => const { &[
                one(1, "timeUnixNano", Fixed64),
                one(2, "name", Text),
                attributes(3),
                dropped_attributes(4),
            ] },
            Link => const { &[
                one(1, "traceId", Id),
                one(2, "spanId", Id),
                one(3, "traceState", Text),
                attributes(4),
                dropped_attributes(5),
                one(6, "flags", Fixed32),
            ] },
            Status => const { &[one(2, "message", Text), one(3, "code", Enum(STATUS_CODES))] },
            KeyValue => const { &[one(1, "key", Text), one(2, "value", Nested(AnyValue)), one(3, "keyStrindex", Int32)] },
            AnyValue => const { &[
                one(1, "stringValue", Text),
                one(2, "boolValue", Bool),
                one(3, "intValue", Int64),
                one(4, "doubleValue", Double),
                one(5, "arrayValue", Nested(ArrayValue)),
                one(6, "kvlistValue", Nested(KeyValueList)),
                one(7, "bytesValue", Bytes),
                one(8, "stringValueStrindex", Int32),
            ] },
            ArrayValue => const { &[many(1, "values", Nested(AnyValue))] },
            KeyValueList => const { &[many(1, "values", Nested(KeyValue))] },
        }
    }
}
