//! Signing in to the dashboard, and out.

use std::sync::Arc;

use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Site;
use super::api::refuse;
use crate::access::{Role, SignedIn, sign_out_cookie};

#[derive(Deserialize)]
pub struct Login {
    token: String,
}

pub async fn sign_in(State(site): State<Arc<Site>>, login: Result<Json<Login>, JsonRejection>) -> Response {
    match login.map(|login| site.gate.sign_in(login.token.trim(), site.addresses.tls)) {
        Ok(Some(SignedIn { role, cookie })) => ([(SET_COOKIE, cookie)], Json(json!({ "role": role }))).into_response(),
        Ok(None) => refuse(StatusCode::UNAUTHORIZED, "that is neither the read nor the admin token"),
        Err(rejection) => refuse(rejection.status(), r#"the body must be JSON like {"token": "..."}"#),
    }
}

pub async fn sign_out() -> impl IntoResponse {
    (StatusCode::NO_CONTENT, [(SET_COOKIE, sign_out_cookie())])
}

pub async fn describe(State(site): State<Arc<Site>>, Extension(role): Extension<Role>) -> Json<Value> {
    Json(json!({
        "role": role,
        "signed_in": !site.is_open(),
        "otlp_http_port": site.addresses.otlp_http.port(),
        "otlp_grpc_port": site.addresses.otlp_grpc.port(),
        "tls": site.addresses.tls,
        "ingest_needs_token": site.gate.ingest_needs_token(),
    }))
}
