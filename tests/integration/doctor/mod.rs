//! Each finding appears where its fault is, and none on a healthy setup.

mod command;
mod recorded;
mod simulated;

use std::time::Duration;

use bytes::Bytes;
use queuelens::config::Config;
use queuelens::doctor::{Finding, Report, examine};
use queuelens::engine::Engine;
use queuelens::health::Health;
use queuelens::log::{Entry, Record};
use queuelens::query::Queries;
use queuelens::time::Timestamp;

const TICK: Duration = Duration::from_secs(30);

/// The report a quarter of an hour after the last request, on a virtual clock.
fn diagnose(config: &str, requests: Vec<(Timestamp, Bytes)>) -> Report {
    let (directory, config) = (tempfile::tempdir().unwrap(), Config::parse(config).unwrap());
    let mut engine = Engine::open(directory.path(), &config, Health::default()).unwrap();
    let (mut now, end) = (requests[0].0, requests.last().unwrap().0 + Duration::from_secs(900));
    let spans = |(at, request)| (at, Entry::Spans { application: "default".into(), imported: false, request });
    let start = [(now, Entry::Started), (now, Entry::Configured(config.policy_text().to_owned()))];
    for (at, entry) in start.into_iter().chain(requests.into_iter().map(spans)).chain([(end, Entry::Tick)]) {
        while now + TICK < at {
            now = now + TICK;
            engine.apply(Record { at: now, entry: Entry::Tick }).unwrap();
        }
        engine.apply(Record { at, entry }).unwrap();
    }
    engine.flush().unwrap();
    let queries = Queries::over(engine.store(), config).unwrap();
    let report = tokio::runtime::Runtime::new().unwrap().block_on(examine(&queries, end, None)).unwrap();
    assert!(report.errors.is_empty(), "{:#?}", report.errors);
    report
}

fn checks(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.check.as_str()).collect()
}

#[track_caller]
fn finding<'a>(report: &'a Report, check: &str) -> &'a Finding {
    report.findings.iter().find(|finding| finding.check == check).unwrap_or_else(|| panic!("no {check}: {report:#?}"))
}

/// The number that follows `words` in `text`.
#[track_caller]
fn number_after(text: &str, words: &str) -> f64 {
    let rest = text.split_once(words).unwrap_or_else(|| panic!("no {words:?} in {text:?}")).1;
    rest.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap().parse().unwrap()
}
