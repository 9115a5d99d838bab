//! The routes under `/api/alerts`.

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use chrono::Utc;
use serde::Deserialize;

use super::silences::NewSilence;
use super::{Alert, Alerts, Backtest, BacktestRequest, Silence, TestResult};
use crate::query::{ErrorKind, QueryError};
use crate::time::Timestamp;

/// Errors take the shape and the statuses of those of `/api/sql`.
type Answer<T> = Result<T, QueryError>;

pub fn router(alerts: Alerts) -> Router {
    Router::new()
        .route("/api/alerts", get(async |State(alerts): State<Alerts>| Json(alerts.active().await)))
        .route("/api/alerts/rules", get(async |State(alerts): State<Alerts>| Json(alerts.rules().await)))
        .route("/api/alerts/deliveries", get(async |State(alerts): State<Alerts>| Json(alerts.deliveries().await)))
        .route("/api/alerts/history", get(history))
        .route("/api/alerts/silences", get(silences).post(add_silence))
        .route("/api/alerts/silences/{id}", delete(remove_silence))
        .route("/api/alerts/test", post(test))
        .route("/api/alerts/backtest", get(backtest))
        .with_state(alerts)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HistoryFilter {
    limit: Option<usize>,
    rule: Option<String>,
    queue: Option<String>,
}

async fn history(
    State(alerts): State<Alerts>,
    filter: Result<Query<HistoryFilter>, QueryRejection>,
) -> Answer<Json<Vec<Alert>>> {
    let Query(HistoryFilter { limit, rule, queue }) = filter.map_err(|bad| QueryError::invalid(bad.body_text()))?;
    let is_wanted = move |event: &Alert| {
        rule.as_ref().is_none_or(|rule| *rule == event.rule) && (queue.is_none() || queue.as_deref() == event.queue())
    };
    Ok(Json(alerts.history(limit.unwrap_or(100), is_wanted).await))
}

async fn silences(State(alerts): State<Alerts>) -> Json<Vec<Silence>> {
    let mut silences = alerts.read(|book| book.silences.all().to_vec()).await;
    silences.retain(|silence| silence.expires_at > Utc::now());
    Json(silences)
}

async fn add_silence(
    State(alerts): State<Alerts>,
    new: Result<Json<NewSilence>, JsonRejection>,
) -> Answer<(StatusCode, Json<Silence>)> {
    let Json(new) = new.map_err(|bad| QueryError::invalid(bad.body_text()))?;
    let config = alerts.config();
    let added = alerts.change(move |book| {
        let added = book.silences.add(new, &config.alerts.rules, Utc::now());
        book.mark_silenced(Utc::now());
        added
    });
    Ok((StatusCode::CREATED, Json(added.await.map_err(QueryError::invalid)?)))
}

async fn remove_silence(State(alerts): State<Alerts>, Path(id): Path<String>) -> Answer<StatusCode> {
    let removed = alerts.change(move |book| {
        let removed = book.silences.remove(&id);
        book.mark_silenced(Utc::now());
        removed.ok_or_else(|| QueryError::new(ErrorKind::NotFound, format!("there is no silence {id:?}")))
    });
    removed.await.map(|_| StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TestRequest {
    webhook: Option<String>,
}

async fn test(
    State(alerts): State<Alerts>,
    request: Result<Json<TestRequest>, JsonRejection>,
) -> Answer<Json<Vec<TestResult>>> {
    let Json(request) = request.map_err(|bad| QueryError::invalid(bad.body_text()))?;
    alerts.send_test(request.webhook.as_deref()).await.map(Json).map_err(QueryError::invalid)
}

async fn backtest(
    State(alerts): State<Alerts>,
    request: Result<Query<BacktestRequest>, QueryRejection>,
) -> Answer<Json<Backtest>> {
    let Query(request) = request.map_err(|bad| QueryError::invalid(bad.body_text()))?;
    let result = alerts.backtest(request, Timestamp::now()).await;
    result.map(Json).map_err(|error| error.downcast().unwrap_or_else(QueryError::invalid))
}
