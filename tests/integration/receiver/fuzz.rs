//! Whatever the receiver lets into the log, the engine has to get through: it would meet it again at every start.

use queuelens::config::Config;
use queuelens::engine::Engine;
use queuelens::health::Health;
use queuelens::log::{Entry, Record};
use queuelens::otlp::build::nested;
use queuelens::otlp::schema::{Message, Type};
use queuelens::otlp::wire::{Fields, Wire, put};
use queuelens::receiver::admit;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::service::{recording, setting};

const NUMBERS: [u64; 9] = [0, 1, 2, 5, 1 << 31, 1 << 53, i64::MAX as u64, i64::MIN as u64, u64::MAX];
const DOUBLES: [f64; 6] = [-1.0, 1e300, -1e300, 1e19, f64::NAN, f64::INFINITY];
const TEXTS: [&str; 9] =
    ["", "-1", "1e999", "NaN", "9223372036854775807", "9999-12-31T23:59:59Z", "[[[[", "{\"a\":", "\0é"];

/// Copies a request with some of its fields left out, doubled or given extreme values. It stays well-formed.
struct Mutator {
    dice: StdRng,
    span_ids: Vec<Vec<u8>>,
}

impl Mutator {
    fn message(&mut self, message: Message, bytes: &[u8], out: &mut Vec<u8>) {
        if message == Message::AnyValue && self.dice.random_ratio(1, 15) {
            return match self.dice.random_range(0..3) {
                0 => put(out, 1, Wire::Bytes(TEXTS.choose(&mut self.dice).unwrap().as_bytes())),
                1 => put(out, 3, Wire::Varint(*NUMBERS.choose(&mut self.dice).unwrap())),
                _ => put(out, 4, Wire::Fixed64(DOUBLES.choose(&mut self.dice).unwrap().to_bits())),
            };
        }
        for (number, value) in Fields(bytes) {
            let Some(field) = message.field(number) else { continue };
            let copies = match self.dice.random_range(0..100) {
                0 => 0,
                1 if field.repeated => 2,
                _ => 1,
            };
            (0..copies).for_each(|_| self.field(number, field.holds, value, out));
        }
    }

    fn field(&mut self, number: u32, holds: Type, value: Wire<'_>, out: &mut Vec<u8>) {
        let (strikes, extreme) = (self.dice.random_ratio(1, 25), *NUMBERS.choose(&mut self.dice).unwrap());
        match (holds, value) {
            (Type::Nested(inner), Wire::Bytes(bytes)) => nested(out, number, |out| self.message(inner, bytes, out)),
            // Ids that were seen just before make cycles, and spans that are their own parent.
            (Type::Id, Wire::Bytes(id)) if id.len() == 8 => {
                self.span_ids.push(id.to_vec());
                let recent = &self.span_ids[self.span_ids.len().saturating_sub(6)..];
                put(out, number, Wire::Bytes(if strikes { recent.choose(&mut self.dice).unwrap() } else { id }));
            }
            (Type::Text, Wire::Bytes(text @ [_, ..])) if strikes => {
                let mut text = text.to_vec();
                let at = self.dice.random_range(0..text.len());
                match self.dice.random_range(0..3) {
                    0 => text.truncate(at),
                    1 => text[at] = self.dice.random(),
                    _ => drop(text.splice(at..at, TEXTS.choose(&mut self.dice).unwrap().bytes())),
                }
                put(out, number, Wire::Bytes(&text));
            }
            (Type::Enum(_), _) if strikes => put(out, number, Wire::Varint(extreme % 7)),
            (_, Wire::Varint(_)) if strikes => put(out, number, Wire::Varint(extreme)),
            (_, Wire::Fixed64(_)) if strikes => put(out, number, Wire::Fixed64(extreme)),
            _ => put(out, number, value),
        }
    }
}

/// `FUZZ_ROUNDS` and `FUZZ_SEED` choose another run than the short one.
#[test]
fn no_admitted_request_stops_the_engine() {
    let recordings = ["laravel", "others"].into_iter().flat_map(|group| {
        let folders =
            std::fs::read_dir(recording::folder(group)).unwrap().flatten().filter(|entry| entry.path().is_dir());
        folders.map(move |folder| format!("{group}/{}", folder.file_name().display()))
    });
    let recordings: std::collections::BTreeSet<_> = recordings.collect();
    let requests: Vec<_> = recordings.iter().flat_map(|name| recording::traces(name)).collect();

    for seed in (setting("FUZZ_SEED", 1)..).take(setting("FUZZ_ROUNDS", 2) as usize) {
        println!("seed {seed}");
        let config = format!("redact.llm_content = {}\n[queues.'*']\nsample = 0.5\nmax_wait = '1s'", seed % 2 == 0);
        let (config, dir) = (Config::parse(&config).unwrap(), tempfile::tempdir().unwrap());
        let mut engine = Engine::open(dir.path(), &config, Health::default()).unwrap();
        engine.apply(Record { at: requests[0].0, entry: Entry::Configured(config.policy_text().into()) }).unwrap();
        let mut mutator = Mutator { dice: StdRng::seed_from_u64(seed), span_ids: Vec::new() };
        for (at, request) in &requests {
            let mut mutated = Vec::new();
            mutator.message(Message::Request, request, &mut mutated);
            let request = admit(mutated.into(), &config).unwrap().request;
            let entry = Entry::Spans { application: "default".into(), imported: false, request };
            engine.apply(Record { at: *at, entry }).unwrap();
        }
        engine.flush().unwrap();
        engine.checkpoint().unwrap();
    }
}
