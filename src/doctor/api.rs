//! `GET /api/doctor`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::{DEFAULT_WINDOW, Report, examine, refusals};
use crate::query::{Queries, QueryError};
use crate::receiver::Receiver;
use crate::time::Timestamp;

const KEPT_FOR: Duration = Duration::from_secs(60);

pub fn router(queries: Queries, receiver: Arc<Receiver>) -> Router {
    let doctor = Doctor { queries, receiver, last: Mutex::default() };
    Router::new().route("/api/doctor", get(report)).with_state(Arc::new(doctor))
}

struct Doctor {
    queries: Queries,
    receiver: Arc<Receiver>,
    /// Held while a report is made, so that many open pages cost one.
    last: Mutex<Option<Kept>>,
}

struct Kept {
    made: Instant,
    since: Option<Duration>,
    report: Report,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    since: Option<String>,
    fresh: bool,
}

async fn report(
    State(doctor): State<Arc<Doctor>>,
    options: Result<Query<Options>, QueryRejection>,
) -> Result<Json<Report>, QueryError> {
    let Query(Options { since, fresh }) = options.map_err(|error| QueryError::invalid(error.body_text()))?;
    let since = since.as_deref().map(humantime::parse_duration).transpose();
    let since = since.map_err(|_| QueryError::invalid("since must be a duration with its unit, such as 10m or 7d"))?;

    let mut last = doctor.last.lock().await;
    // A report on no jobs is cheap, and is out of date with the first.
    let usable = |kept: &&Kept| !fresh && kept.since == since && kept.report.jobs > 0 && kept.made.elapsed() < KEPT_FOR;
    if let Some(kept) = last.as_ref().filter(usable) {
        return Ok(Json(kept.report.clone()));
    }
    let now = Timestamp::now();
    let mut report = examine(&doctor.queries, now, since).await?;
    report.findings.splice(..0, refusals::finding(doctor.receiver.losses(), now - since.unwrap_or(DEFAULT_WINDOW)));
    *last = Some(Kept { made: Instant::now(), since, report: report.clone() });
    Ok(Json(report))
}
