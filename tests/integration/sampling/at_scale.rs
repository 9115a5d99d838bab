//! The sampler on simulated traffic, against the simulator's truth.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use queuelens::ids::SpanId;
use queuelens::simulator::{Effect, Ending, Fault, JobTruth, Packing, Scenario, Simulator};

use crate::rig::{Rig, assert_same_rows};

const POLICY: &str = "[queues.high]\nsample = 0.01\n[queues.default]\nsample = 0.1\n[queues.ai]\nsample = 1.0";

fn replayed(policy: &str, scenario: Scenario, crashes: bool) -> (Rig, Vec<JobTruth>) {
    let mut rig = Rig::new(policy, scenario.start);
    rig.checkpoint_every = Duration::from_secs(60);
    let (requests, jobs) = Simulator::new(scenario).run();
    let every = requests.len() / 4;
    for (place, request) in requests.into_iter().enumerate() {
        rig.send_at(request.at, request.body);
        if crashes && place % every == every / 2 {
            rig.crash(Duration::ZERO);
        }
    }
    rig.wait(Duration::from_secs(15));
    (rig, jobs)
}

/// Checks that each job is kept whole or not at all, and each troubled one whole. Gives each queue's ordinary jobs,
/// and how many of them the hash kept.
fn whole_or_absent(rig: &mut Rig, jobs: &[JobTruth]) -> HashMap<String, (f64, f64)> {
    let span_ids = rig.lines("SELECT span_id FROM spans");
    let kept: HashSet<_> = span_ids.iter().map(|id| SpanId(hex::decode(id).unwrap().try_into().unwrap())).collect();
    assert_eq!(kept.len(), span_ids.len(), "a span is stored twice");
    let rows = rig.sql("SELECT job_id, kept FROM jobs WHERE kept IS NOT NULL");
    let reasons: HashMap<_, _> =
        rows.iter().map(|row| (row["job_id"].as_str().unwrap(), row["kept"].as_str().unwrap())).collect();
    let mut ordinary = HashMap::<_, (f64, f64)>::new();
    for job in jobs {
        let reason = reasons.get(job.id.as_str());
        let troubled = job.attempts.iter().any(|attempt| {
            !matches!(attempt.ending, Ending::Succeeded | Ending::Released) || attempt.llm_empty == Some(true)
        });
        assert!(!troubled || reason.is_some(), "dropped: {job:?}");
        assert!(
            job.spans.iter().chain(&job.push_spans).all(|span| kept.contains(span) == reason.is_some()),
            "in part: {job:?}"
        );
        if reason.is_some() && job.parent_job.is_none() {
            assert!(job.request_spans.iter().all(|span| kept.contains(span)), "without its request: {job:?}");
        }
        if !troubled && reason != Some(&"rare") {
            let (all, sampled) = ordinary.entry(job.queue.clone()).or_default();
            (*all, *sampled) = (*all + 1.0, *sampled + f64::from(reason.is_some()));
        }
    }
    ordinary
}

fn assert_near_rate((all, kept): (f64, f64), rate: f64) {
    println!("kept {kept} of {all} at a rate of {rate}");
    assert!(all * rate > 10.0 && (kept - all * rate).abs() <= 4.0 * (all * rate * (1.0 - rate)).sqrt());
}

#[test]
fn failed_jobs_are_whole_none_is_in_part_and_the_facts_are_those_of_an_unsampled_run() {
    let scenario = || {
        Scenario::troubled(5, Duration::from_secs(600))
            .only(&["high", "default", "ai"])
            .with_queue("high", |queue| queue.tries = 6)
            .with_incident(Scenario::ALWAYS, "high", Effect::Doom(Fault::Exception, 0.005))
    };
    let (mut rig, jobs) = replayed(POLICY, scenario(), true);
    assert!(jobs.iter().filter(|job| job.attempts.len() == 6).count() > 10, "no job went through every backoff");
    let ordinary = whole_or_absent(&mut rig, &jobs);
    for (queue, rate) in [("high", 0.01), ("default", 0.1), ("ai", 1.0)] {
        assert_near_rate(ordinary[queue], rate);
    }
    let weights = "SELECT DISTINCT queue, s.sample_weight FROM spans s JOIN jobs USING (job_key) WHERE s.sample_weight <> 1 OR s.sample_weight <> jobs.sample_weight ORDER BY 1";
    assert_eq!(rig.lines(weights), ["default 10.0", "high 100.0"]);
    assert_same_rows(&rig.facts(), &replayed("", scenario(), false).0.facts(), "sampled");
}

/// `QUEUELENS_BATCH=200000` is the full size, which takes minutes in a debug build.
#[test]
fn a_batch_in_one_trace_is_thinned_to_its_rate() {
    let size = std::env::var("QUEUELENS_BATCH").map_or(10_000, |size| size.parse().unwrap());
    let scenario = Scenario { packing: Packing::Batched, ..Scenario::flawless(3, Duration::from_secs(10)) };
    let scenario = scenario.only(&["high"]).with_queue("high", |queue| queue.workers = Some(200)).with_batch(
        Duration::from_secs(1),
        "high",
        size,
    );
    let (mut rig, jobs) = replayed(POLICY, scenario, false);
    assert_eq!(rig.lines("SELECT count(*) FROM jobs GROUP BY trace_id ORDER BY 1 DESC LIMIT 1"), [size.to_string()]);
    assert_near_rate(whole_or_absent(&mut rig, &jobs)["high"], 0.01);
}
