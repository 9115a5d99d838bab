//! `GET /metrics`. Each module registers its own families in the one registry.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::registry::Registry;

/// A registry that puts `queuelens_` before each name.
pub fn registry() -> Registry {
    Registry::with_prefix("queuelens")
}

pub fn router(registry: Registry) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state(Arc::new(registry))
}

async fn scrape(State(registry): State<Arc<Registry>>) -> Result<impl IntoResponse, StatusCode> {
    let mut text = String::new();
    encode_registry(&mut text, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], to_prometheus_text(&text)))
}

/// The library writes OpenMetrics, which `promtool` and many scrapers do not read. For our families the two formats
/// differ in one thing: Prometheus's names a counter with its `_total`.
fn to_prometheus_text(openmetrics: &str) -> String {
    let mut text = String::with_capacity(openmetrics.len() + 1024);
    for family in openmetrics.split("\n# HELP ") {
        let family = family.strip_prefix("# HELP ").unwrap_or(family).trim_end();
        let Some((name, rest)) = family.split_once(' ') else { continue };
        text += &match rest.split_once(&format!("\n# TYPE {name} counter")) {
            Some((help, samples)) => format!("# HELP {name}_total {help}\n# TYPE {name}_total counter{samples}\n"),
            None => format!("# HELP {family}\n"),
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use prometheus_client::metrics::counter::Counter;
    use prometheus_client::metrics::gauge::Gauge;

    use super::*;

    #[test]
    fn a_counter_is_declared_under_the_name_of_its_samples() {
        let (mut registry, mut text) = (registry(), String::new());
        registry.register("spans", "Spans", Counter::<u64>::default());
        registry.register("open", "Open", Gauge::<i64>::default());
        encode_registry(&mut text, &registry).unwrap();
        assert_eq!(
            to_prometheus_text(&text),
            "# HELP queuelens_spans_total Spans.\n# TYPE queuelens_spans_total counter\nqueuelens_spans_total 0\n\
             # HELP queuelens_open Open.\n# TYPE queuelens_open gauge\nqueuelens_open 0\n"
        );
    }
}
