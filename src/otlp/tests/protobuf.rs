use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, KeyValueList};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link};
use proptest::prelude::*;
use prost::Message as _;

use super::requests::{Any, Request, damages, request, request_of, spans_of};
use crate::otlp::schema::Message;
use crate::otlp::validate::{self, Flaw, Malformed, Validated};
use crate::otlp::view::{self, Kind, Status, Value};
use crate::otlp::{build, rewrite};
use crate::time::Timestamp;

const LATEST: Timestamp = Timestamp(1 << 62);

fn validated(request: Vec<u8>) -> Result<Validated, Malformed> {
    validate::traces(request.into(), LATEST)
}

fn assert_same_value(viewed: Value<'_>, decoded: Option<&AnyValue>) {
    match (viewed, decoded.and_then(|any| any.value.as_ref())) {
        (Value::Empty, None | Some(Any::StringValueStrindex(_))) => {}
        (Value::Text(a), Some(Any::StringValue(b))) => assert_eq!(a, b.as_bytes()),
        (Value::Bool(a), Some(Any::BoolValue(b))) => assert_eq!(a, *b),
        (Value::Int(a), Some(Any::IntValue(b))) => assert_eq!(a, *b),
        (Value::Double(a), Some(Any::DoubleValue(b))) => assert_eq!(a.to_bits(), b.to_bits()),
        (Value::Bytes(a), Some(Any::BytesValue(b))) => assert_eq!(a, b),
        (Value::Map(a), Some(Any::KvlistValue(b))) => assert_same_attributes(view::attributes(a, 1), &b.values),
        (Value::Array(_), Some(Any::ArrayValue(b))) => {
            pairwise(viewed.items(), &b.values, |a, b| assert_same_value(a, Some(b)));
        }
        (a, b) => panic!("viewed {a:?}, decoded {b:?}"),
    }
}

fn pairwise<A, B>(viewed: impl Iterator<Item = A>, decoded: &[B], mut compare: impl FnMut(A, &B)) {
    let viewed: Vec<_> = viewed.collect();
    assert_eq!(viewed.len(), decoded.len());
    viewed.into_iter().zip(decoded).for_each(|(a, b)| compare(a, b));
}

fn assert_same_attributes<'a>(viewed: impl Iterator<Item = (&'a [u8], Value<'a>)>, decoded: &[KeyValue]) {
    pairwise(viewed, decoded, |(key, value), pair| {
        assert_eq!(key, pair.key.as_bytes());
        assert_same_value(value, pair.value.as_ref());
    });
}

fn assert_same_span(bytes: &[u8], decoded: &Span) {
    let span = view::Span::read(bytes, |_, _| {}).unwrap();
    let status = decoded.status.clone().unwrap_or_default();
    assert_eq!((&span.id.trace.0[..], &span.id.span.0[..]), (&decoded.trace_id[..], &decoded.span_id[..]));
    assert_eq!(span.parent.map_or([0; 8], |id| id.0), decoded.parent_span_id[..].try_into().unwrap_or([0; 8]));
    assert_eq!((span.name, span.trace_state), (decoded.name.as_bytes(), decoded.trace_state.as_bytes()));
    assert_eq!((span.kind, span.flags), (Kind::from(decoded.kind as u64), decoded.flags));
    assert_eq!((span.start.0 as u64, span.end.0 as u64), (decoded.start_time_unix_nano, decoded.end_time_unix_nano));
    assert_eq!((span.status == Status::Error, span.status_message), (status.code == 2, status.message.as_bytes()));
    assert_same_attributes(span.attributes(), &decoded.attributes);
    pairwise(span.events(), &decoded.events, |a, b| {
        assert_eq!((a.name(), a.time().0 as u64), (b.name.as_bytes(), b.time_unix_nano.min(i64::MAX as u64)));
        assert_same_attributes(a.attributes(), &b.attributes);
    });
    pairwise(span.links(), &decoded.links, |a, b| assert_same_attributes(a.attributes(), &b.attributes));
}

fn assert_viewed_as_decoded(bytes: &[u8], decoded: &Request) {
    pairwise(view::resources(bytes), &decoded.resource_spans, |viewed, decoded| {
        let resource = decoded.resource.clone().unwrap_or_default();
        assert_same_attributes(view::attributes(viewed.resource(), 1), &resource.attributes);
        pairwise(viewed.scopes(), &decoded.scope_spans, |viewed, decoded| {
            let scope = decoded.scope.clone().unwrap_or_default();
            assert_same_attributes(view::attributes(viewed.scope(), 3), &scope.attributes);
            pairwise(viewed.spans(), &decoded.spans, assert_same_span);
        });
    });
}

proptest! {
    #![proptest_config(super::seeded(64))]

    #[test]
    fn a_sound_request_passes_untouched(request in request()) {
        let passed = validated(request.encode_to_vec()).unwrap();
        prop_assert_eq!((passed.spans, passed.refused), (spans_of(&request).count() as u64, None));
        prop_assert_eq!(&passed.request, &request.encode_to_vec());
        assert_viewed_as_decoded(&passed.request, &request);
    }

    #[test]
    fn pieces_hold_each_span_once_under_its_own_resource_and_scope(request in request(), size in 1..1500usize) {
        let in_context = |request: &[u8]| -> Vec<_> {
            let scopes = view::resources(request).flat_map(|resource| resource.scopes().map(move |scope| (resource, scope)));
            let spans = scopes.flat_map(|(resource, scope)| {
                scope.spans().map(move |span| [resource.resource(), scope.scope(), scope.schema_url(), span].map(Vec::from))
            });
            spans.collect()
        };
        let pieces = rewrite::pieces(request.encode_to_vec().into(), size);
        prop_assert_eq!(in_context(&pieces.concat()), in_context(&request.encode_to_vec()));
        for piece in pieces {
            let spans = in_context(&validated(piece.into()).unwrap().request);
            prop_assert!(spans.iter().rev().skip(1).map(|[.., span]| span.len()).sum::<usize>() < size);
        }
    }

    #[test]
    fn a_damaged_request_is_refused_or_reads_as_prost_reads_it(request in request(), damages in damages()) {
        let sound = request.encode_to_vec();
        for bytes in damages.iter().map(|damage| damage.done_to(&sound)) {
            match (validated(bytes.clone()), Request::decode(&bytes[..])) {
                (Ok(passed), Ok(sent)) => {
                    let kept = Request::decode(passed.request.clone()).unwrap();
                    assert_viewed_as_decoded(&passed.request, &kept);
                    prop_assert_eq!(passed.spans, spans_of(&kept).count() as u64);
                    let refused = passed.refused.map_or(0, |refused| refused.count);
                    prop_assert_eq!(passed.spans + refused, spans_of(&sent).count() as u64);
                }
                (Ok(_), Err(error)) => prop_assert!(error.to_string().contains("UTF-8"), "{error}"),
                // Stricter than prost on purpose. `BadKey` covers groups, which proto3 does not have.
                (Err(error), Ok(_)) => prop_assert!(matches!(
                    error,
                    Malformed::Repeated(..)
                        | Malformed::WrongType(Message::Span, 6)
                        | Malformed::WrongType(Message::Status, 3)
                        | Malformed::Wire(_, crate::otlp::wire::WireError::BadKey)
                ), "{error}"),
                (Err(_), Err(_)) => {}
            }
        }
    }
}

fn sound_span() -> Span {
    Span { trace_id: vec![1; 16], span_id: vec![2; 8], ..Default::default() }
}

#[test]
fn a_span_with_a_bad_id_time_or_size_is_refused_alone() {
    let length = |id, expected, actual| Flaw::IdLength { id, expected, actual };
    let link = Link { trace_id: vec![1; 16], span_id: vec![1; 3], ..Default::default() };
    for (bad, flaw) in [
        (Span { trace_id: vec![b'a'; 32], ..sound_span() }, length("trace id", 16, 32)),
        (Span { trace_id: vec![0; 16], ..sound_span() }, Flaw::ZeroId("trace id")),
        (Span { span_id: vec![], ..sound_span() }, length("span id", 8, 0)),
        (Span { parent_span_id: vec![1; 7], ..sound_span() }, length("parent span id", 8, 7)),
        (Span { links: vec![link], ..sound_span() }, length("link's span id", 8, 3)),
        (Span { end_time_unix_nano: u64::MAX, ..sound_span() }, Flaw::Future(Timestamp(i64::MAX))),
        (Span { name: "x".repeat(16 << 20), ..sound_span() }, Flaw::TooLarge((16 << 20) + 33)),
        (Span { events: vec![Event::default(); 100], ..sound_span() }, Flaw::Hollow(100)),
    ] {
        let passed = validated(request_of(vec![sound_span(), bad.clone(), bad, sound_span()]).encode_to_vec()).unwrap();
        assert_eq!(passed.refused.map(|refused| (refused.count, refused.flaw)), Some((2, flaw)));
        assert_eq!(passed.request, request_of(vec![sound_span(); 2]).encode_to_vec());
    }
}

#[test]
fn nesting_is_refused_before_prost_would_refuse_it() {
    let nested = |levels| {
        let pair = |value| KeyValue { value: Some(AnyValue { value: Some(value) }), ..Default::default() };
        let map = |inner, _| pair(Any::KvlistValue(KeyValueList { values: vec![inner] }));
        let attributes = vec![(0..levels).fold(pair(Any::IntValue(1)), map)];
        request_of(vec![Span { events: vec![Event { attributes, ..Default::default() }], ..sound_span() }])
            .encode_to_vec()
    };
    assert!(Request::decode(validated(nested(31)).unwrap().request).is_ok());
    assert_eq!(validated(nested(32)).unwrap_err(), Malformed::TooDeep);
}

#[test]
fn a_string_cut_inside_a_character_passes() {
    let mut span = sound_span().encode_to_vec();
    build::attribute(&mut span, 9, "prompt", Value::Text(&"é".as_bytes()[..1]));
    let mut request = Vec::new();
    build::resource_spans(&mut request, &[], &[], [[&span[..]]]);
    assert_eq!(validated(request).unwrap().spans, 1);
}

#[test]
fn a_large_resource_is_refused_only_when_many_spans_multiply_it() {
    let with_spans = |count| {
        let mut request = request_of(vec![sound_span(); count]);
        let attributes = vec![KeyValue { key: "x".repeat(100_000), ..Default::default() }];
        request.resource_spans[0].resource = Some(Resource { attributes, ..Default::default() });
        validated(request.encode_to_vec()).map(|passed| passed.spans)
    };
    assert_eq!((with_spans(100), with_spans(1000)), (Ok(100), Err(Malformed::Inflated(16))));
}
