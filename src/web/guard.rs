//! Decides who gets an answer from the web port.

use std::sync::Arc;

use anyhow::anyhow;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::{TryStreamExt, stream};
use humantime::format_duration;
use tokio::time::{Instant, timeout_at};

use super::Site;
use super::api::refuse;
use crate::access::{Denied, Role, is_cross_origin, is_known_host};

impl IntoResponse for Denied {
    fn into_response(self) -> Response {
        let challenge = (self.status() == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (challenge, refuse(self.status(), self)).into_response()
    }
}

impl Site {
    /// Whether this machine's users are trusted without a token. A reload that removes every token from an exposed
    /// port locks it, rather than opening it.
    pub(super) fn is_open(&self) -> bool {
        self.addresses.web.ip().is_loopback() && !self.gate.web_needs_token()
    }

    pub(super) fn role(&self, headers: &HeaderMap) -> Option<Role> {
        if self.is_open() { Some(Role::Admin) } else { self.gate.role_in(headers) }
    }
}

/// Another site may link to a page, and nothing more.
pub async fn refuse_other_sites(
    State(site): State<Arc<Site>>,
    request: Request,
    next: Next,
) -> Result<Response, Denied> {
    if site.is_open() && !is_known_host(&request, &site.allowed_hosts) {
        return Err(Denied::UnknownHost);
    }
    if !request.method().is_safe() && is_cross_origin(&request) {
        return Err(Denied::CrossOrigin);
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

pub async fn require_role(State(site): State<Arc<Site>>, mut request: Request, next: Next) -> Result<Response, Denied> {
    if is_cross_origin(&request) {
        return Err(Denied::CrossOrigin);
    }
    let role = site.role(request.headers()).ok_or(Denied::NoToken)?;
    let only_reads = request.method().is_safe() || request.uri().path() == "/api/sql";
    if role < Role::Admin && !only_reads {
        return Err(Denied::NotAdmin);
    }
    request.extensions_mut().insert(role);
    let mut response = next.run(request).await;
    response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    Ok(response)
}

/// Fails the reading of a body that has not come whole within `limits.request_time`.
pub async fn limit_body_time(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let (patience, deadline) = (site.request_time, Instant::now() + site.request_time);
    let chunks = move |body: Body| {
        stream::try_unfold(body.into_data_stream(), move |mut body| async move {
            let late = |_| anyhow!("it did not arrive within {} (limits.request_time)", format_duration(patience));
            anyhow::Ok(timeout_at(deadline, body.try_next()).await.map_err(late)??.map(|chunk| (chunk, body)))
        })
    };
    next.run(request.map(|body| Body::from_stream(chunks(body)))).await
}
