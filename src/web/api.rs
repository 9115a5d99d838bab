//! `POST /api/sql`, and what a client needs to know to write a query.

use axum::body::Body;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::query::format::Format;
use crate::query::named::{self, NamedQuery};
use crate::query::reference::{self, TableReference};
use crate::query::{ErrorKind, Params, Queries, QueryError, Results};

/// How much of an answer is held back, so that a query which fails early can still say why.
const HELD_BYTES: usize = 1 << 20;

const OPENAPI: &str = include_str!("../../docs/openapi.json");

pub fn router(queries: Queries) -> Router {
    Router::new()
        .route("/api/sql", post(sql))
        .route("/api/queries", get(named_queries))
        .route("/api/schema", get(schema))
        .route("/api/openapi.json", get(([(CONTENT_TYPE, Format::Json.media_type())], OPENAPI)))
        .with_state(queries)
}

/// Either `sql` or `name`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SqlRequest {
    /// One statement.
    pub sql: Option<String>,
    /// A named query, from `GET /api/queries`.
    pub name: Option<String>,
    /// The values of the statement's `$parameters`, by name without the `$`.
    pub params: Params,
}

impl SqlRequest {
    pub async fn run(self, queries: &Queries) -> Result<Results, QueryError> {
        match (self.sql, self.name) {
            (Some(sql), None) => queries.run(&sql, &self.params).await,
            (None, Some(name)) => {
                let query = named::find(&name)?;
                queries.run(&query.sql, &query.bind(self.params)?).await
            }
            _ => Err(QueryError::invalid(r#"give either "sql" or "name""#)),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
    /// Where in the statement, from 1, if that is known.
    pub line: Option<u64>,
    pub column: Option<u64>,
}

pub(super) fn refuse(status: StatusCode, error: impl ToString) -> Response {
    (status, Json(Failure { error: error.to_string(), line: None, column: None })).into_response()
}

impl IntoResponse for QueryError {
    fn into_response(self) -> Response {
        let status = match self.kind {
            ErrorKind::Invalid | ErrorKind::ReadOnly => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::TimeLimit | ErrorKind::MemoryLimit => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let (line, column) = self.place.map(|place| (place.line, place.column)).unzip();
        (status, Json(Failure { error: self.message, line, column })).into_response()
    }
}

async fn sql(State(queries): State<Queries>, headers: HeaderMap, body: Result<Bytes, BytesRejection>) -> Response {
    let accept = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok());
    let Some(format) = accept.map_or(Some(Format::Json), negotiate) else {
        let known = Format::ALL.map(Format::media_type).join(", ");
        return refuse(StatusCode::NOT_ACCEPTABLE, format!("Accept must allow one of: {known}"));
    };
    match body.map(|body| serde_json::from_slice(&body)) {
        Ok(Ok(request)) => answer(&queries, request, format).await.into_response(),
        Ok(Err(error)) => {
            refuse(StatusCode::BAD_REQUEST, format!(r#"the body must be like {{"sql": "..."}}: {error}"#))
        }
        Err(rejection) => refuse(rejection.status(), rejection.body_text()),
    }
}

async fn answer(queries: &Queries, request: SqlRequest, format: Format) -> Result<Response, QueryError> {
    let mut chunks = format.encode(request.run(queries).await?);
    let mut held = Vec::new();
    let body = loop {
        match chunks.try_next().await? {
            Some(chunk) => held.extend(chunk),
            None => break Body::from(held),
        }
        if held.len() > HELD_BYTES {
            // From here on an error breaks the connection, which no client takes for a whole answer.
            let rest = chunks.inspect_err(|error| tracing::warn!("a query failed while its rows were sent: {error}"));
            break Body::from_stream(stream::iter([Ok(held)]).chain(rest));
        }
    };
    let charset = if format == Format::Csv { "; charset=utf-8" } else { "" };
    Ok(([(CONTENT_TYPE, format!("{}{charset}", format.media_type()))], body).into_response())
}

/// The format that `accept` ranks highest. A named type beats a wildcard of the same rank.
fn negotiate(accept: &str) -> Option<Format> {
    let offers = accept.rsplit(',').filter_map(|offer| {
        let mut parts = offer.split(';').map(str::trim);
        let range = parts.next()?.to_ascii_lowercase();
        let rank: f32 = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0);
        let prefix = range.trim_end_matches("*/*").trim_end_matches('*');
        let is_exact = prefix == range && !range.is_empty();
        let fits = |format: &Format| {
            if is_exact { format.media_type() == range } else { format.media_type().starts_with(prefix) }
        };
        Some((Format::ALL.into_iter().find(fits)?, rank, is_exact))
    });
    let best = offers.filter(|(_, rank, _)| *rank > 0.0).max_by(|a, b| a.1.total_cmp(&b.1).then(a.2.cmp(&b.2)));
    best.map(|(format, ..)| format)
}

async fn named_queries() -> Json<Vec<&'static NamedQuery>> {
    Json(named::all().collect())
}

async fn schema(State(queries): State<Queries>) -> Json<Vec<TableReference>> {
    Json(queries.tables().iter().map(|(name, schema)| reference::describe(name, schema)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accept_selects_the_format() {
        for (accept, format) in [
            ("*/*", Some(Format::Json)),
            ("", Some(Format::Json)),
            ("*/*, Text/CSV", Some(Format::Csv)),
            ("text/csv, application/json", Some(Format::Csv)),
            ("text/csv;q=0.5, application/x-ndjson", Some(Format::Ndjson)),
            ("text/html, */*;q=0.8", Some(Format::Json)),
            ("text/html, text/csv;q=0", None),
        ] {
            assert_eq!(negotiate(accept), format, "{accept}");
        }
    }
}
