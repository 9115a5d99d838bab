//! A webhook receiver on loopback.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;

use crate::service::eventually;

/// The part of the URL that nothing may show.
pub const SECRET_PATH: &str = "/T000/s3cr3t";

#[derive(Clone)]
pub struct Received {
    pub id: String,
    pub body: Value,
    pub answered: u16,
}

#[derive(Default)]
struct Inbox {
    received: Vec<Received>,
    answer: (StatusCode, HeaderMap),
}

pub struct Sink {
    pub url: String,
    inbox: Arc<Mutex<Inbox>>,
    _runtime: tokio::runtime::Runtime,
}

impl Sink {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}{SECRET_PATH}", listener.local_addr().unwrap());
        let inbox = Arc::<Mutex<Inbox>>::default();
        let shared = inbox.clone();
        let receive = async move |headers: HeaderMap, body: String| {
            let mut inbox = shared.lock();
            let (id, answered) = (headers["webhook-id"].to_str().unwrap().to_owned(), inbox.answer.0.as_u16());
            inbox.received.push(Received { id, body: serde_json::from_str(&body).unwrap(), answered });
            inbox.answer.clone()
        };
        runtime.spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());
        Self { url, inbox, _runtime: runtime }
    }

    /// Its `[[webhooks]]` section.
    pub fn section(&self, name: &str) -> String {
        format!("[[webhooks]]\nname = '{name}'\nurl = '{}'\n", self.url)
    }

    pub fn answer(&self, status: u16, headers: &[(&str, &str)]) {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        self.inbox.lock().answer = (status.try_into().unwrap(), headers.collect());
    }

    /// The messages about a rule, in order.
    pub fn about(&self, rule: &str) -> Vec<Received> {
        let mut all = self.inbox.lock().received.clone();
        all.retain(|message| message.body["groupLabels"]["alertname"] == rule);
        all
    }

    /// Waits for a message about a rule that has this status and was accepted.
    #[track_caller]
    pub fn accepted(&self, rule: &str, status: &str) -> Received {
        let fits = |message: &Received| message.answered == 200 && message.body["status"] == status;
        eventually(|| self.about(rule).into_iter().find(fits))
    }
}
