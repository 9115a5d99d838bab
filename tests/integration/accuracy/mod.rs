//! The tables against the truth of real frameworks' recordings, and of the simulator.

mod score;

use std::time::Duration;

use queuelens::simulator::{Instrumentation, Scenario, Simulator};
use queuelens::time::Timestamp;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use score::{Fact, TrueJob, Verdict, score, seen, share, summary};
use serde_json::Value;

use crate::rig::Rig;
use crate::service::{Service, recording};

/// All but SQS and Kafka, whose spans do not time single handlers.
pub const SCORED: [&str; 20] = [
    "laravel/with-listeners",
    "laravel/horizon-listeners",
    "laravel/contrib",
    "laravel/horizon",
    "laravel/json",
    "laravel/stock-default",
    "laravel/stock-flush",
    "others/arq",
    "others/bullmq-json",
    "others/bullmq-proto",
    "others/bullmq-v5",
    "others/celery-child",
    "others/celery-links",
    "others/llm-genai",
    "others/llm-genai-content",
    "others/llm-nested",
    "others/llm-openinference",
    "others/llm-openllmetry",
    "others/llm-openllmetry-old",
    "others/rq",
];

pub fn truth_lines(name: &str) -> Vec<Value> {
    let lines = std::fs::read_to_string(recording::folder(name).join("truth.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn truth(name: &str) -> Vec<TrueJob> {
    truth_lines(name).iter().map(TrueJob::read).collect()
}

fn scored(name: &str, disorder: bool) -> Vec<Fact> {
    let service = Service::start("");
    let mut requests = recording::requests(name);
    if disorder {
        requests.extend(requests.clone());
        requests.shuffle(&mut rand::rngs::SmallRng::seed_from_u64(1));
    }
    for request in requests {
        service
            .otlp(&request.path, &request.content_type)
            .body(request.body)
            .send()
            .unwrap()
            .error_for_status()
            .unwrap();
    }
    let facts = score(&truth(name), &service.sql("SELECT * FROM jobs"), &service.sql("SELECT * FROM attempts"));
    println!("{name}: {}", summary(&facts));
    facts
}

fn holds_the_figures(disorder: bool) {
    let mut facts: Vec<_> = SCORED[..2].iter().flat_map(|name| scored(name, disorder)).collect();
    assert!(share(&facts, Verdict::Right) >= 0.97 && share(&facts, Verdict::Wrong) == 0.0, "{}", summary(&facts));
    facts.extend(SCORED[2..].iter().flat_map(|name| scored(name, disorder)));
    println!("all: {}", summary(&facts));
    assert!(share(&facts, Verdict::Right) >= 0.93 && share(&facts, Verdict::Wrong) <= 0.003, "{}", summary(&facts));
    for (name, least, of) in [("failure", 225, 281), ("timeout", 68, 101), ("empty reply", 75, 98)] {
        let (right, all) = seen(&facts, name);
        assert!(right >= least && all == of, "{name}: {right} of {all}");
    }
}

#[test]
fn the_recordings_score_as_documented() {
    holds_the_figures(false);
}

#[test]
fn the_recordings_score_as_documented_when_sent_twice_and_shuffled() {
    holds_the_figures(true);
}

#[test]
fn no_running_job_is_called_lost_in_the_middle_of_a_replay() {
    let mut running_seen = 0;
    for name in SCORED {
        let (requests, truth) = (recording::traces(name), truth(name));
        let mut rig = Rig::new("", requests[0].0);
        let checks = [1, 2, 3].map(|quarter| requests.len() * quarter / 4);
        for (place, (at, request)) in requests.into_iter().enumerate() {
            rig.send_at(at, request);
            if !checks.contains(&place) {
                continue;
            }
            let lost = rig.sql(
                "SELECT job_id, queue, attempt FROM attempts WHERE outcome = 'lost'
                 UNION ALL SELECT job_id, queue, attempts + 1 FROM jobs WHERE state = 'unknown'",
            );
            for job in &truth {
                let runs =
                    |place: usize, at: Timestamp| job.attempts[place].start <= at && job.attempts[place].end > Some(at);
                for place in (0..job.attempts.len()).filter(|place| runs(*place, at)) {
                    running_seen += 1;
                    // A second attempt that overtakes the first looks just like one that follows a killed worker.
                    let overtaken = job.attempts.get(place + 1).is_some_and(|next| next.start <= at);
                    let called_lost = lost
                        .iter()
                        .any(|row| row["job_id"] == job.id && row["queue"] == job.queue && row["attempt"] == place + 1);
                    assert!(overtaken || !called_lost, "{name}: {} {}", job.scenario, job.id);
                }
            }
        }
    }
    assert!(running_seen >= 20, "only {running_seen} attempts were running at the checks");
}

fn simulated(instrumentation: Instrumentation) -> Vec<Fact> {
    let scenario = Scenario { instrumentation, ..Scenario::troubled(11, Duration::from_secs(300)) }
        .only(&["high", "default", "ai"]);
    let mut rig = Rig::new("", scenario.start);
    let (requests, jobs) = Simulator::new(scenario).run();
    requests.into_iter().for_each(|request| rig.send_at(request.at, request.body));
    let truth: Vec<_> = jobs.iter().map(|job| TrueJob::read(&serde_json::to_value(job).unwrap())).collect();
    let facts = score(&truth, &rig.sql("SELECT * FROM jobs"), &rig.sql("SELECT * FROM attempts"));
    println!("{}", summary(&facts));
    facts
}

#[test]
fn simulated_traffic_has_no_wrong_fact_across_checkpoints_and_settling() {
    for (instrumentation, least) in [(Instrumentation::Provider, 0.999), (Instrumentation::Stock, 0.98)] {
        let facts = simulated(instrumentation);
        assert!(share(&facts, Verdict::Right) >= least && share(&facts, Verdict::Wrong) == 0.0, "{}", summary(&facts));
    }
}
