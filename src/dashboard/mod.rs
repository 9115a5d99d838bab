//! The web pages, and the one answer on them that SQL cannot give: what a queue's workers did, and could have done.

mod assets;
mod capacity;
mod holders;
mod replay;
mod runs;

use axum::Router;
use axum::routing::get;

use crate::query::Queries;

pub use assets::pages;

pub fn router(queries: Queries) -> Router {
    Router::new().route("/api/dashboard/capacity", get(capacity::answer)).with_state(queries)
}
