//! What is wrong with this process right now, for `/healthz`, `/metrics` and the alert on our own trouble.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// Ends the text of a problem for which spans are refused.
pub const REFUSING_SPANS: &str = "senders are told to retry";

/// The current problem of each component. Clones share their state.
#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<BTreeMap<String, String>>>);

impl Health {
    /// Records and logs a problem. The text reaches pages and webhooks, so it must hold no secret.
    pub fn report(&self, component: &str, problem: impl std::fmt::Display) {
        let problem = format!("{problem:#}");
        if self.0.lock().insert(component.to_owned(), problem.clone()).as_ref() != Some(&problem) {
            tracing::error!("{component}: {problem}");
        }
    }

    pub fn clear(&self, component: &str) {
        if self.0.lock().remove(component).is_some() {
            tracing::info!("{component} has recovered");
        }
    }

    pub fn is_refusing_spans(&self) -> bool {
        self.0.lock().values().any(|problem| problem.ends_with(REFUSING_SPANS))
    }

    /// The problems by component.
    pub fn problems(&self) -> BTreeMap<String, String> {
        self.0.lock().clone()
    }
}
