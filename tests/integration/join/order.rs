//! Order, copies, batching, checkpoints and crashes do not change the rows.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use prost::Message;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::spans::one_by_one;
use crate::accuracy::SCORED;
use crate::rig::{Rig, assert_same_rows};
use crate::service::recording;

fn recordings() -> impl Iterator<Item = &'static str> {
    SCORED.into_iter().chain(["others/sqs", "others/kafka"])
}

/// `QUEUELENS_SEEDS=50` tries more.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("QUEUELENS_SEEDS").map_or(2, |count| count.parse().unwrap())
}

#[test]
fn any_order_any_copies_and_any_crashes_give_the_same_rows() {
    for name in recordings() {
        let requests = recording::traces(name);
        let mut in_order = Rig::new("", requests[0].0);
        requests.iter().for_each(|(at, request)| in_order.send_at(*at, request.clone()));
        let (expected, singles) =
            (in_order.facts(), requests.iter().flat_map(|(_, request)| one_by_one(request)).collect::<Vec<_>>());
        for seed in seeds() {
            let mut dice = SmallRng::seed_from_u64(seed);
            let mut spans: Vec<_> = singles.iter().flat_map(|span| vec![span; dice.random_range(1..=2)]).collect();
            spans.shuffle(&mut dice);
            let mut rig = Rig::new("", in_order.now);
            // Encoded messages that follow each other are one message.
            let batches = spans
                .chunks(dice.random_range(1..8))
                .map(|batch| batch.iter().flat_map(|span| span.to_vec()).collect::<Vec<_>>());
            let chance = 3.0 / batches.len() as f64;
            for batch in batches {
                rig.send(batch);
                match dice.random_bool(chance).then(|| dice.random_range(0..3)) {
                    Some(0) => rig.crash(Duration::from_secs(86_400)),
                    Some(1) => rig.checkpoint(),
                    Some(_) => rig.wait(Duration::from_secs(6)),
                    None => {}
                }
            }
            assert_same_rows(&rig.facts(), &expected, &format!("{name}, seed {seed}"));
            rig.wait(Duration::from_secs(10));
            let count = rig.lines("SELECT count(*) AS rows, count(DISTINCT trace_id || span_id) AS spans FROM spans");
            assert_eq!(count, [format!("{0} {0}", singles.len())], "{name}, seed {seed}");
        }
    }
}

/// Valid requests with wild contents: extreme numbers and times, swapped values, and parents that form circles.
#[test]
fn no_valid_request_stops_the_engine() {
    let numbers = [i64::MIN, -1, 0, 1, 2, u32::MAX.into(), i64::MAX];
    for (name, seed) in recordings().flat_map(|name| seeds().map(move |seed| (name, seed))) {
        let mut dice = SmallRng::seed_from_u64(seed);
        let requests = recording::traces(name);
        let mut rig = Rig::new(
            "[queues.'*']\nsample = 0.5\nmax_wait = '1s'\nmax_per_second = 1\n[sampling]\nhold = '20s'",
            requests[0].0,
        );
        let (mut ids, mut values, mut sent) = (Vec::new(), Vec::new(), std::collections::HashSet::new());
        for (at, request) in requests {
            let mut request = ExportTraceServiceRequest::decode(request).unwrap();
            for span in request
                .resource_spans
                .iter_mut()
                .flat_map(|resource| &mut resource.scope_spans)
                .flat_map(|scope| &mut scope.spans)
            {
                ids.push((span.trace_id.clone(), span.span_id.clone()));
                match dice.random_range(0..10) {
                    0 => {
                        (span.trace_id, span.parent_span_id) =
                            ids[ids.len().saturating_sub(4)..].choose(&mut dice).unwrap().clone()
                    }
                    1 => span.start_time_unix_nano = *numbers.choose(&mut dice).unwrap() as u64,
                    2 => span.end_time_unix_nano = *numbers.choose(&mut dice).unwrap() as u64,
                    3 => span.kind = dice.random_range(0..6),
                    _ => {}
                }
                sent.insert((span.trace_id.clone(), span.span_id.clone()));
                for value in span.attributes.iter_mut().filter_map(|pair| pair.value.as_mut()) {
                    values.push(value.value.clone());
                    match dice.random_range(0..20) {
                        0 => value.value = Some(Value::IntValue(*numbers.choose(&mut dice).unwrap())),
                        1 => {
                            value.value =
                                Some(Value::DoubleValue(*[f64::NAN, f64::MAX, -1e300, 1e10].choose(&mut dice).unwrap()))
                        }
                        2 => value.value = values.choose(&mut dice).unwrap().clone(),
                        _ => {}
                    }
                }
            }
            rig.send_at(at, request.encode_to_vec());
        }
        rig.wait(Duration::from_secs(60));
        rig.checkpoint();
        let counts = rig.engine().sampling_counts();
        assert_eq!(counts.kept + counts.dropped, sent.len() as u64, "{name}, seed {seed}: every span gets one verdict");
    }
}
