//! `GET /api/dashboard/capacity`: who held a queue's workers, and how many would have kept its promise.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Utc};
use datafusion::arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::holders::{Blame, blame};
use super::replay::{Forecast, Replay};
use super::runs::Run;
use crate::query::{ErrorKind, Params, Queries, QueryError, named};

/// The runs are held in memory, at about 250 bytes each.
const MAX_RUNS: usize = 500_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    queue: String,
    from: DateTime<Utc>,
    to: DateTime<Utc>,
    environment: Option<String>,
    application: Option<String>,
    /// Takes the place of the configured promise.
    max_wait_ms: Option<u32>,
}

#[derive(Serialize)]
struct Capacity<'a> {
    #[serde(flatten)]
    blame: Blame<'a>,
    /// The attempts with a wait and a promise to hold it to.
    judged: usize,
    /// Attempts whose wait is only an upper bound, and so may have been due later than they are replayed.
    inexact: usize,
    /// Jobs and attempts whose run time is unknown, and which take their class's mean in the replay.
    untimed: usize,
    pickup_ms: f64,
    /// None when nothing is judged, or a pickup alone takes longer than the promise.
    workers_for_all: Option<usize>,
    workers_for_95_percent: Option<usize>,
    forecasts: Vec<Forecast>,
}

pub async fn answer(
    State(queries): State<Queries>,
    question: Result<Query<Question>, QueryRejection>,
) -> Result<Response, QueryError> {
    let Query(question) = question.map_err(|rejection| QueryError::invalid(rejection.body_text()))?;
    let params = [
        ("queue", json!(question.queue)),
        ("from", json!(question.from)),
        ("to", json!(question.to)),
        ("environment", json!(question.environment)),
        ("application", json!(question.application)),
        ("limit", json!(MAX_RUNS + 1)),
    ];
    let params: Params = params.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let batches = queries.collect(&named::find("dashboard/runs")?.sql, &params).await?;
    if batches.iter().map(RecordBatch::num_rows).sum::<usize>() > MAX_RUNS {
        let message = format!("the range holds more than {MAX_RUNS} attempts to replay; choose a shorter one");
        return Err(QueryError::new(ErrorKind::MemoryLimit, message));
    }
    tokio::task::spawn_blocking(move || {
        let mismatch = || QueryError::new(ErrorKind::Internal, "dashboard/runs gave other columns than expected");
        let runs: Vec<_> = batches.iter().map(Run::read).collect::<Option<_>>().ok_or_else(mismatch)?;
        let runs: Vec<Run> = runs.into_iter().flatten().collect();
        Ok(Json(assess(&question, &runs)).into_response())
    })
    .await?
}

fn assess<'a>(question: &Question, runs: &[Run<'a>]) -> Capacity<'a> {
    let during = question.from.timestamp_millis() as f64..question.to.timestamp_millis() as f64;
    let blame = blame(&question.queue, runs, during);
    let own = || runs.iter().filter(|run| run.queue == Some(&question.queue));
    let replay = Replay::new(&question.queue, runs, question.max_wait_ms.map(f64::from));
    let judged = replay.judged();
    let needed = replay.workers_needed(judged / 20).zip(replay.workers_needed(0)).filter(|_| judged > 0);
    let counts = needed.map(|(most, all)| counts_to_show(blame.peak_workers, most, all)).unwrap_or_default();
    Capacity {
        judged,
        inexact: own().filter(|run| run.wait_ms.is_some() && !run.wait_exact).count(),
        untimed: own().filter(|run| run.exec_ms.is_none()).count(),
        pickup_ms: replay.pickup_ms,
        workers_for_all: needed.map(|(_, all)| all),
        workers_for_95_percent: needed.map(|(most, _)| most),
        forecasts: counts.into_iter().filter_map(|workers| replay.forecast(workers)).collect(),
        blame,
    }
}

/// The counts that matter, and a few on the way from the least of them to the greatest.
fn counts_to_show(seen: usize, for_most: usize, for_all: usize) -> BTreeSet<usize> {
    let least = seen.min(for_most - 1).max(1);
    let between = (0..4).map(|step| least + (for_all - least) * step / 4);
    between.chain([seen, for_most, for_all, for_all + 1]).filter(|&workers| workers > 0).collect()
}
