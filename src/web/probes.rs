//! `/healthz` and `/readyz`. Neither needs a token.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::Site;

/// Always 200, since a restart cures none of the problems. Their text is only for those who may read.
pub async fn health(State(site): State<Arc<Site>>, headers: HeaderMap) -> Json<Value> {
    let problems = site.health.problems();
    let mut report = json!({ "status": if problems.is_empty() { "ok" } else { "degraded" } });
    if site.role(&headers).is_some() {
        report["problems"] = json!(problems);
    }
    Json(report)
}

/// Whether spans can be stored. A backlog does not count: it passes in moments, and senders are told of it.
pub async fn readiness(State(site): State<Arc<Site>>) -> (StatusCode, &'static str) {
    if site.capacity.can_write() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "spans cannot be stored; see /healthz\n")
    }
}
