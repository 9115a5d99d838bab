//! Empties the outbox. Each webhook has one message under way at most, so a dead one holds no other up.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};

use super::Alerts;
use super::alert::{Alert, Ending, Labels, Phase};
use super::groups::Message;
use super::outbox::{Envelope, Failure};
use crate::config::alerts::{Format, Severity, WebhookConfig};

/// How often the outbox is searched for retries that have come due.
const POLL: Duration = Duration::from_millis(500);
/// Slack takes about one message a second.
const CHAT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub webhook: String,
    pub error: Option<String>,
}

impl Alerts {
    pub(super) async fn deliver_forever(&self) {
        let mut reloads = self.0.config.clone();
        let (mut busy, mut tries) = (HashSet::new(), FuturesUnordered::new());
        loop {
            let config = self.config();
            let due = self.read(move |book| {
                let due =
                    |webhook: &WebhookConfig| Some((book.outbox.due(&webhook.name, Utc::now())?, webhook.clone()));
                config.webhooks.iter().filter_map(due).collect::<Vec<_>>()
            });
            for ((number, envelope), webhook) in due.await {
                if busy.insert(webhook.name.clone()) {
                    tries.push(self.deliver(number, envelope, webhook));
                }
            }
            tokio::select! {
                Some(webhook) = tries.next() => drop(busy.remove(&webhook)),
                Ok(()) = reloads.changed() => self.change(|book| book.outbox.retry_now()).await,
                () = self.0.has_mail.notified() => {}
                () = tokio::time::sleep(POLL) => {}
            }
        }
    }

    /// Returns the webhook's name.
    async fn deliver(&self, number: u64, envelope: Arc<Envelope>, webhook: WebhookConfig) -> String {
        if !self.with_book(|book, ledger| ledger.may_send(book)).await {
            tokio::time::sleep(POLL).await;
            return webhook.name;
        }
        let result = self.send(&envelope, &webhook).await;
        self.0.meters.count_try(&webhook.name, result.is_ok());
        let pause = if matches!(webhook.format, Format::Slack | Format::Discord) { CHAT_PAUSE } else { Duration::ZERO };
        self.change(move |book| match result {
            Ok(()) => book.outbox.delivered(number, pause, Utc::now()),
            Err(failure) => {
                if book.outbox.error(&envelope.webhook) != Some(&failure.error) {
                    tracing::warn!("webhook {}: {}", envelope.webhook, failure.error);
                }
                book.outbox.failed(number, failure, rand::random(), Utc::now());
            }
        })
        .await;
        webhook.name
    }

    async fn send(&self, envelope: &Envelope, webhook: &WebhookConfig) -> Result<(), Failure> {
        let site = self.config().alerts.external_url.as_ref().map_or(self.0.own_url.clone(), ToString::to_string);
        self.0.sender.send(envelope, webhook, site.trim_end_matches('/'), Utc::now()).await
    }

    /// Sends a firing and its resolution past routes, silences and the outbox, to one webhook or to all.
    pub async fn send_test(&self, only: Option<&str>) -> anyhow::Result<Vec<TestResult>> {
        let config = self.config();
        let names: Vec<_> = config.webhooks.iter().map(|webhook| webhook.name.as_str()).collect();
        anyhow::ensure!(!names.is_empty(), "the config has no [[webhooks]]");
        if let Some(unknown) = only.filter(|only| !names.contains(only)) {
            anyhow::bail!("there is no webhook {unknown}; the webhooks are {}", names.join(", "));
        }
        let chosen = config.webhooks.iter().filter(|webhook| only.is_none_or(|only| only == webhook.name));
        let tests: Vec<_> = chosen.map(|webhook| self.test(webhook)).collect();
        Ok(join_all(tests).await)
    }

    async fn test(&self, webhook: &WebhookConfig) -> TestResult {
        let error = self.fire_and_resolve(webhook).await.err().map(|failure| failure.error);
        TestResult { webhook: webhook.name.clone(), error }
    }

    async fn fire_and_resolve(&self, webhook: &WebhookConfig) -> Result<(), Failure> {
        let now = Utc::now();
        let mut alert = Alert::pending("QueuelensTest", Labels::new(), Severity::Info, now);
        alert.report.summary = "This is a test message from queuelens, and nothing is wrong.".to_owned();
        let firing = Alert { state: Phase::Firing, ..alert.clone() };
        let ended_at = Some(now + CHAT_PAUSE);
        let resolved = Alert { state: Phase::Resolved, ended_at, ending: Some(Ending::Recovered), ..alert };
        let envelope = |alert: Alert| {
            let group = Labels::from([("alertname".to_owned(), alert.rule.clone())]);
            Envelope::new(&webhook.name, Message { group, is_reminder: false, alerts: vec![alert], created_at: now })
        };
        self.send(&envelope(firing), webhook).await?;
        tokio::time::sleep(CHAT_PAUSE).await;
        self.send(&envelope(resolved), webhook).await
    }
}
