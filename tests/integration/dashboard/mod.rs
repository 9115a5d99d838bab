//! The dashboard's files, and the figures behind its charts. tests/e2e/test_dashboard.py drives the pages.

use std::io::Read;
use std::time::Duration;

use queuelens::simulator::{Effect, JobTruth, Packing, Scenario, Simulator};
use queuelens::time::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use crate::service::Service;

const STEP_MS: i64 = 20_000;

#[test]
fn pages_need_no_token_and_come_under_a_policy_but_figures_do() {
    let service = Service::start("[auth]\nread = \"a-read-token-for-this-test\"");
    for path in ["/", "/queues/a%2Fb", "/jobs/0123", "/sql", "/assets/app.js", "/assets/integrations/tracing.py"] {
        let response = service.get(path);
        assert_eq!(response.status(), 200, "{path}");
        let policy = response.headers()["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
        let again = service.request(Method::GET, path).header("if-none-match", &response.headers()["etag"]);
        assert_eq!(again.send().unwrap().status(), 304, "{path}");
    }
    assert_eq!(service.get("/assets/missing.js").status(), 404);
    assert_eq!(service.get("/api/dashboard/capacity").status(), 401);
}

#[test]
fn plotly_is_served_alone_and_compressed() {
    let service = Service::start("");
    let plain = service.get("/assets/plotly.js").text().unwrap();
    assert!(plain.starts_with("/**\n* plotly.js") && !plain.contains("</script>"));
    let response = service.request(Method::GET, "/assets/plotly.js").header("accept-encoding", "gzip").send().unwrap();
    let (packed, mut unpacked) = (response.bytes().unwrap(), String::new());
    flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut unpacked).unwrap();
    assert!(unpacked == plain && packed.len() < plain.len() / 2);
}

/// A backlog on three workers, seen through a range that cuts into it at both ends and starts within a bucket.
struct Backlog {
    service: Service,
    jobs: Vec<JobTruth>,
    from: Timestamp,
    to: Timestamp,
}

impl Backlog {
    fn new() -> Self {
        let scenario = Scenario::flawless(5, Duration::from_secs(120))
            .only(&["default"])
            .with_rate(2.0)
            .with_queue("default", |queue| (queue.workers, queue.delayed) = (Some(3), 0.0))
            .with_incident(Duration::from_secs(10)..Duration::from_secs(60), "default", Effect::Surge(3.0));
        let (from, to) = (scenario.start + Duration::from_secs(33), scenario.start + Duration::from_secs(111));
        let (requests, jobs) = Simulator::new(Scenario { packing: Packing::Batched, ..scenario }).run();
        let service = Service::start("[queues.default]\nmax_wait = \"5s\"");
        requests.into_iter().for_each(|request| service.export(request.body));
        Self { service, jobs, from, to }
    }

    /// Each row, with its bucket's start and end within the range.
    fn series(&self, name: &str) -> Vec<(Timestamp, Timestamp, Value)> {
        let (from, to) = (self.from.to_string(), self.to.to_string());
        let params = json!({ "queue": "default", "from": from, "to": to, "step_ms": STEP_MS });
        let rows: Vec<Value> =
            self.service.post("/api/sql", &json!({ "name": name, "params": params })).json().unwrap();
        let with_bounds = |row: Value| {
            let start = Timestamp::from_rfc3339(row["bucket"].as_str().unwrap()).unwrap();
            (start.max(self.from), (start + Duration::from_millis(STEP_MS as u64)).min(self.to), row)
        };
        rows.into_iter().map(with_bounds).collect()
    }
}

fn overlap_ms((start, end): (Timestamp, Timestamp), (from, to): (Timestamp, Timestamp)) -> f64 {
    end.min(to).millis_since(start.max(from)).max(0.0)
}

#[track_caller]
fn assert_near(shown: f64, truth: f64) {
    assert!((shown - truth).abs() <= 0.005 * truth, "{shown} should be {truth}");
}

#[test]
fn jobs_outstanding_and_busy_workers_match_the_truth() {
    let backlog = Backlog::new();
    let outstanding = backlog.series("dashboard/outstanding");
    assert_eq!(outstanding.len(), 5);
    for (_, at, row) in outstanding {
        let open: Vec<_> =
            backlog.jobs.iter().filter(|job| job.queued_at < at && job.attempts[0].ended_at >= at).collect();
        assert_eq!(row["outstanding"], open.len());
        assert_eq!(row["waiting"], open.iter().filter(|job| job.attempts[0].started_at >= at).count());
        let oldest = open.iter().map(|job| job.queued_at).min().unwrap();
        assert_near(row["oldest_ms"].as_f64().unwrap(), at.millis_since(oldest));
    }

    let busy = backlog.series("dashboard/busy_workers");
    assert!(busy.len() >= 10);
    for (from, to, row) in busy {
        let runs = backlog.jobs.iter().filter(|job| row["job_name"] == job.class).flat_map(|job| &job.attempts);
        let busy_ms: f64 = runs.map(|run| overlap_ms((run.started_at, run.ended_at), (from, to))).sum();
        assert_near(row["busy"].as_f64().unwrap(), busy_ms / to.millis_since(from));
    }
}

#[test]
fn the_classes_that_held_the_workers_account_for_all_the_waiting() {
    let Backlog { service, jobs, from, to } = Backlog::new();
    let path = format!("/api/dashboard/capacity?queue=default&from={from}&to={to}");
    let answer: Value = service.get(&path).json().unwrap();
    let blamed: f64 = answer["holders"].as_array().unwrap().iter().map(|one| one["caused_ms"].as_f64().unwrap()).sum();
    let waited = jobs.iter().map(|job| overlap_ms((job.queued_at, job.attempts[0].started_at), (from, to))).sum();
    assert_near(blamed + answer["unattended_ms"].as_f64().unwrap(), waited);
    assert_eq!((&answer["peak_workers"], &answer["untimed"]), (&json!(3), &json!(0)));

    let lenient: Value = service.get(&format!("{path}&max_wait_ms=3600000")).json().unwrap();
    assert!(answer["workers_for_all"].as_u64().unwrap() > 3);
    assert_eq!(lenient["workers_for_all"], 1);

    let refused = service.get("/api/dashboard/capacity?queue=default&from=yesterday");
    assert_eq!(refused.status(), 400);
    assert!(refused.text().unwrap().contains("from"));
}
