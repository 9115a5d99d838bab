//! The web port: every module's routes, behind one guard.

pub mod api;
mod guard;
mod probes;
mod session;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};

use crate::access::Gate;
use crate::health::Health;
use crate::receiver::{Capacity, Receiver};
use crate::server::Addresses;

pub struct Site {
    pub gate: Gate,
    pub addresses: Addresses,
    pub allowed_hosts: Vec<String>,
    pub health: Health,
    pub capacity: Arc<Capacity>,
    pub request_time: Duration,
}

impl Site {
    /// `guarded` are the routes that show or change data.
    pub fn router(self, guarded: Router, receiver: Arc<Receiver>) -> Router {
        let site = Arc::new(self);
        let session = Router::new().route("/api/session", get(session::describe)).with_state(site.clone());
        let open = Router::new()
            .route("/api/login", post(session::sign_in))
            .route("/api/logout", post(session::sign_out))
            .route("/healthz", get(probes::health))
            .route("/readyz", get(probes::readiness))
            .with_state(site.clone());
        let in_time = from_fn_with_state(site.clone(), guard::limit_body_time);
        // The receiver has limits of its own.
        let import = post(async move |request: Request| receiver.import(request).await);
        (guarded.merge(session).route_layer(in_time.clone()).route("/api/import", import))
            .route_layer(from_fn_with_state(site.clone(), guard::require_role))
            .merge(open.route_layer(in_time))
            .layer(from_fn_with_state(site, guard::refuse_other_sites))
    }
}
