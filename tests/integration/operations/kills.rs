//! Kills the server at random under load. `KILLS` and `KILL_SEED` choose another run than the short one.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use reqwest::blocking::Client;

use super::ledger::{self, Ledger};
use super::problems;
use super::saboteur::{GENEROUS_TIMEOUTS, Knob, Saboteur};
use crate::service::{Service, setting};

/// With the clocks 100 times as fast, checkpoints come ten times a second and jobs settle within six.
const EXTRA_SPEED: i64 = 99;
const STORAGE: &str = "storage.publish_interval = '10s'\nstorage.retention.llm_calls = '1m'\n";

/// Like an SDK, it retries a request for a while and then drops it.
fn keep_sending(ledger: &Ledger, client: &Client, otlp_http: &Mutex<String>, done: &AtomicBool, mut dice: StdRng) {
    while !done.load(Ordering::Relaxed) {
        for batch in ledger.batches() {
            for _ in 0..dice.random_range(1..60) {
                std::thread::sleep(Duration::from_millis(dice.random_range(0..30)));
                let url = otlp_http.lock().clone();
                if url.is_empty() {
                    continue;
                }
                if ledger.send(client, &url, &batch).is_ok_and(|response| response.status() == 200) {
                    break;
                }
            }
        }
    }
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn nothing_acknowledged_is_lost_or_doubled_by_kills() {
    let (kills, mut dice) = (setting("KILLS", 8), StdRng::seed_from_u64(setting("KILL_SEED", 1)));
    let mut service = Service::stopped(&[ledger::CONFIG, GENEROUS_TIMEOUTS, STORAGE].concat());
    let saboteur = Saboteur::attach(&mut service);
    saboteur.set(Knob::ExtraSpeed, EXTRA_SPEED);
    let (ledger, otlp_http, done, client) =
        (Ledger::default(), Mutex::default(), AtomicBool::new(false), service.client.clone());
    let (mut power_cuts, mut slowest_start) = (0, Duration::ZERO);

    std::thread::scope(|scope| {
        let _senders_end = SetOnDrop(&done);
        for _ in 0..3 {
            let dice = StdRng::from_rng(&mut dice);
            scope.spawn(|| keep_sending(&ledger, &client, &otlp_http, &done, dice));
        }
        for _ in 0..kills {
            let started = Instant::now();
            service.restart();
            slowest_start = slowest_start.max(started.elapsed());
            *otlp_http.lock() = service.otlp_http.clone();

            std::thread::sleep(Duration::from_millis(dice.random_range(0..900)));
            if dice.random_bool(0.7) {
                saboteur.set(Knob::KillCountdown, dice.random_range(1..150));
                let deadline = Instant::now() + Duration::from_secs(2);
                while service.exit_status().is_none() && Instant::now() < deadline {
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
            service.kill();
            // Its port is free now, for anyone to take.
            otlp_http.lock().clear();
            saboteur.set(Knob::KillCountdown, 0);
            power_cuts += u32::from(saboteur.cut_power(&mut dice));
        }
    });

    service.restart();
    ledger.assert_facts(&service);
    ledger.assert_all(&mut service);
    assert_eq!(problems(&service), "{}");

    let mut places = BTreeMap::<_, u32>::new();
    for place in service.log().lines().filter_map(|line| line.strip_prefix("killed before ")) {
        *places.entry(place.rsplit_once('/').map_or(place, |(folder, _)| folder).to_owned()).or_default() += 1;
    }
    println!("{kills} kills, {} spans acknowledged, slowest start {slowest_start:?}", ledger.acknowledged_spans());
    println!("{power_cuts} lost unsynced bytes; killed before: {places:#?}");
}
