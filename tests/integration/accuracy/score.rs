//! Scores the tables against what truly happened.
//!
//! Each true attempt has these facts: that it ran, its names, outcome, whether it timed out, its wait and run time,
//! and with an LLM reply whether that was empty and its tokens. Each job has one more, its state.

use std::collections::HashMap;

use queuelens::time::Timestamp;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Right,
    Unknown,
    Wrong,
}
use Verdict::{Right, Unknown, Wrong};

#[derive(Debug)]
pub struct Fact {
    pub name: &'static str,
    pub verdict: Verdict,
    pub place: String,
}

pub struct TrueAttempt {
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    wait_ms: Option<f64>,
    wait_slack_ms: f64,
    outcome: String,
    timed_out: bool,
    empty: Option<bool>,
    input_tokens: Option<i64>,
}

pub struct TrueJob {
    pub id: String,
    pub queue: String,
    name: Option<String>,
    pub scenario: String,
    fate: String,
    pub attempts: Vec<TrueAttempt>,
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_i64().map(Timestamp).or_else(|| Timestamp::from_rfc3339(value.as_str()?))
}

impl TrueJob {
    /// Reads a line of either kind of `truth.jsonl`.
    pub fn read(line: &Value) -> Self {
        let laravel = line.get("uuid").is_some();
        let (mut since, mut delay) = (time(&line["dispatch_unix_nano"]), line["intended_delay_s"].as_f64());
        let attempts = line["attempts"].as_array().unwrap().iter().map(|attempt| {
            let (start, end) = (time(&attempt["start_unix_nano"]).unwrap(), time(&attempt["end_unix_nano"]));
            let waited = since.zip(delay).map(|(since, delay)| (start.millis_since(since) - delay * 1e3).max(0.0));
            // Laravel rounds due times down to whole seconds.
            let wait_slack_ms = if delay.is_some_and(|delay| delay > 0.0) { 1100.0 } else { 150.0 };
            (since, delay) = (end, attempt["retry_delay_s"].as_f64());
            let calls = || attempt["llm"].as_array().into_iter().flatten();
            TrueAttempt {
                start,
                end,
                wait_ms: if laravel { waited } else { attempt["wait_ms"].as_f64() },
                wait_slack_ms,
                outcome: text(&attempt["outcome"]),
                timed_out: attempt["outcome"] == "timeout" || attempt["llm_error"] == "http_timeout",
                empty: attempt["llm_empty"]
                    .as_bool()
                    .or(calls().filter_map(|call| call["empty"].as_bool()).reduce(|a, b| a || b)),
                input_tokens: attempt["llm_input_tokens"]
                    .as_i64()
                    .or(calls().filter_map(|call| call["input_tokens"].as_i64()).reduce(|a, b| a + b)),
            }
        });
        Self {
            attempts: attempts.collect(),
            id: text(&line[if laravel { "uuid" } else { "id" }]),
            queue: text(&line["queue"]),
            name: line[if laravel { "class" } else { "name" }].as_str().map(str::to_owned),
            scenario: text(&line["scenario"]),
            fate: text(&line["final"]),
        }
    }
}

fn judged<T>(claim: Option<T>, holds: impl FnOnce(T) -> bool) -> Verdict {
    claim.map_or(Unknown, |claim| if holds(claim) { Right } else { Wrong })
}

fn judge(job: &TrueJob, truth: &TrueAttempt, row: &Value) -> Vec<(&'static str, Verdict)> {
    let queue = judged(row["queue"].as_str(), |queue| queue == job.queue);
    let name = job.name.as_ref().map_or(Right, |name| judged(row["job_name"].as_str(), |claim| claim == name));
    let allowed: &[&str] = match truth.outcome.as_str() {
        "succeeded" => &["succeeded"],
        "exception" => &["failed"],
        "timeout" | "killed" => &["failed", "lost"],
        "ignored" => &["succeeded", "released"],
        _ => &["released"],
    };
    let outcome = row["outcome"].as_str().filter(|outcome| *outcome != "lost" || allowed.contains(outcome));
    let mut facts = vec![
        ("found", if row.is_null() { Unknown } else { Right }),
        ("names", [Wrong, Unknown].into_iter().find(|worst| [queue, name].contains(worst)).unwrap_or(Right)),
        (
            if allowed[0] == "failed" { "failure" } else { "outcome" },
            judged(outcome, |outcome| allowed.contains(&outcome)),
        ),
        (
            if truth.timed_out { "timeout" } else { "timed_out" },
            judged(row["timed_out"].as_bool(), |claim| claim == truth.timed_out),
        ),
    ];
    facts.extend(truth.wait_ms.map(|wait| {
        let too_long = |claim: &f64| row["wait_exact"] == false && *claim > wait + truth.wait_slack_ms;
        (
            "wait",
            judged(row["wait_ms"].as_f64().filter(|claim| !too_long(claim)), |claim| {
                (claim - wait).abs() <= truth.wait_slack_ms
            }),
        )
    }));
    let exec = truth.end.map(|end| end.millis_since(truth.start));
    facts.extend(exec.map(|exec| ("exec", judged(row["exec_ms"].as_f64(), |claim| (claim - exec).abs() <= 250.0))));
    facts.extend(truth.empty.map(|empty| {
        (if empty { "empty reply" } else { "empty" }, judged(row["llm_empty"].as_bool(), |claim| claim == empty))
    }));
    facts.extend(
        truth.input_tokens.map(|tokens| ("tokens", judged(row["input_tokens"].as_i64(), |claim| claim == tokens))),
    );
    facts
}

/// Each true attempt's row: the one that started nearest, or else the inferred one of its number.
fn pair<'a>(job: &TrueJob, rows: &mut Vec<&'a Value>) -> Vec<&'a Value> {
    let mut paired = vec![&Value::Null; job.attempts.len()];
    rows.retain(|row| {
        let Some(started) = time(&row["started_at"]) else { return true };
        let distances = job.attempts.iter().map(|truth| started.millis_since(truth.start).abs() as u64).enumerate();
        let nearest = distances
            .filter(|(place, distance)| *distance < 1000 && paired[*place].is_null())
            .min_by_key(|(_, distance)| *distance);
        nearest.map(|(place, _)| paired[place] = row).is_none()
    });
    rows.retain(|row| {
        let place = paired.get_mut(row["attempt"].as_u64().unwrap() as usize - 1);
        place.filter(|place| place.is_null() && row["inferred"] == true).map(|place| *place = row).is_none()
    });
    paired
}

/// BullMQ's ids are unique only in a queue.
pub fn identity(row: &Value) -> (String, String) {
    (text(&row["job_id"]), if row["framework"] == "bullmq" { text(&row["queue"]) } else { String::new() })
}

pub fn score(truth: &[TrueJob], jobs: &[Value], attempts: &[Value]) -> Vec<Fact> {
    let states: HashMap<_, _> = jobs.iter().map(|row| (identity(row), text(&row["state"]))).collect();
    let mut rows: HashMap<_, Vec<_>> = HashMap::new();
    attempts.iter().for_each(|row| rows.entry(identity(row)).or_default().push(row));
    let mut facts = Vec::new();
    for job in truth {
        let keys = [(job.id.clone(), job.queue.clone()), (job.id.clone(), String::new())];
        let place = format!("{} {}", job.scenario, job.id);
        let state = keys.iter().find_map(|key| states.get(key)).map(String::as_str);
        let finished = |state: &&str| ["succeeded", "failed"].contains(state);
        let verdict = if job.attempts.is_empty() && job.fate != "failed" {
            judged(state, |state| ["queued", "unknown"].contains(&state))
        } else {
            judged(state.filter(finished), |state| state == job.fate || !finished(&job.fate.as_str()))
        };
        facts.push(Fact { name: "state", verdict, place: place.clone() });
        let mut own = keys.iter().find_map(|key| rows.remove(key)).unwrap_or_default();
        for (number, (truth, row)) in job.attempts.iter().zip(pair(job, &mut own)).enumerate() {
            let place = format!("{place} attempt {}", number + 1);
            facts.extend(judge(job, truth, row).into_iter().map(|(name, verdict)| Fact {
                name,
                verdict,
                place: place.clone(),
            }));
        }
        // BullMQ gives a job up in one more span, and its truth lists only the handler's runs.
        own.retain(|row| row["handler_ran"] == true);
        facts.extend(own.iter().map(|_| Fact { name: "never ran", verdict: Wrong, place: place.clone() }));
    }
    facts.extend(rows.into_values().flatten().map(|row| Fact {
        name: "no such job",
        verdict: Wrong,
        place: text(&row["job_id"]),
    }));
    facts
}

pub fn share(facts: &[Fact], verdict: Verdict) -> f64 {
    facts.iter().filter(|fact| fact.verdict == verdict).count() as f64 / facts.len() as f64
}

/// How many facts of a name are right, and how many there are.
pub fn seen(facts: &[Fact], name: &str) -> (usize, usize) {
    let named = || facts.iter().filter(|fact| fact.name == name);
    (named().filter(|fact| fact.verdict == Right).count(), named().count())
}

pub fn summary(facts: &[Fact]) -> String {
    let [right, wrong] = [Right, Wrong].map(|verdict| share(facts, verdict) * 100.0);
    let rare = ["failure", "timeout", "empty reply"].map(|name| format!("{name} {:?}", seen(facts, name))).join(", ");
    let wrong_facts = facts.iter().filter(|fact| fact.verdict == Wrong).take(20);
    let listed: String = wrong_facts.map(|fact| format!("\n    wrong: {} of {}", fact.name, fact.place)).collect();
    format!("{right:.1}% right, {wrong:.2}% wrong, {rare}{listed}")
}
