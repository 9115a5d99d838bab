//! What the stored jobs show to be wrong with the setup. Each check is a query in `queries/doctor/`, with its words
//! in `checks.toml`.

mod api;
mod check;
mod refusals;

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::query::{ErrorKind, Params, Queries, QueryError};
use crate::time::Timestamp;
pub use api::router;
use check::Check;

const DEFAULT_WINDOW: Duration = Duration::from_secs(24 * 3600);
/// The default window ends early at this many jobs, which bounds the cost on a busy server.
const DEFAULT_MAX_JOBS: u64 = 200_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// How far back it looked, by arrival, such as `24h`.
    pub since: String,
    pub jobs: u64,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The checks that could not be made.
    pub errors: Vec<Failure>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub check: String,
    pub severity: Severity,
    pub title: String,
    pub explanation: String,
    pub evidence: Vec<String>,
    /// When the newest of the evidence arrived.
    pub last_seen: DateTime<Utc>,
    pub fix: String,
    pub paste: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The figures are wrong, or work is harmed.
    Error,
    Warning,
    Advice,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub check: String,
    pub error: String,
}

#[derive(Deserialize)]
struct Window {
    jobs: u64,
    cut_at: Option<DateTime<Utc>>,
}

/// Runs every check, one at a time, on what arrived in the time `since` before `now`.
pub async fn examine(queries: &Queries, now: Timestamp, since: Option<Duration>) -> Result<Report, QueryError> {
    let queries = queries.at(now);
    let from = |from: Timestamp| Params::from_iter([("from".to_owned(), json!(from.to_string()))]);

    let earliest = (now - since.unwrap_or(DEFAULT_WINDOW)).max(Timestamp(0));
    let mut params = from(earliest);
    params.insert("max_jobs".to_owned(), json!(since.is_none().then_some(DEFAULT_MAX_JOBS)));
    let window = queries.named_rows("doctor/window", params).await?.pop().unwrap_or_default();
    let window: Window =
        serde_json::from_value(window.into()).map_err(|error| QueryError::new(ErrorKind::Internal, error))?;
    let start = window.cut_at.map_or(earliest, |cut| earliest.max(cut.into()));

    let mut report = Report { since: rounded(now.since(start)), jobs: window.jobs, findings: vec![], errors: vec![] };
    for check in Check::all() {
        let rows = queries.named_rows(&check.query(), from(start)).await;
        match rows.map_err(Into::into).and_then(|rows| check.finding(&rows)) {
            Ok(finding) => report.findings.extend(finding),
            Err(error) => report.errors.push(Failure { check: check.name.clone(), error: format!("{error:#}") }),
        }
    }
    Ok(report)
}

fn rounded(length: Duration) -> String {
    match length.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
