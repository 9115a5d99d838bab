//! One try at one message: its body, its Standard Webhooks headers, and what the answer means.

use std::error::Error;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::StatusCode;
use ring::hmac;

use super::alert::Time;
use super::bodies;
use super::outbox::{Envelope, Failure};
use crate::config::alerts::WebhookConfig;

const TIME_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Sender(reqwest::Client);

impl Sender {
    pub fn new() -> anyhow::Result<Self> {
        let client = reqwest::Client::builder()
            .user_agent(concat!("queuelens/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIME_LIMIT);
        Ok(Self(client.build()?))
    }

    pub async fn send(
        &self,
        envelope: &Envelope,
        webhook: &WebhookConfig,
        site: &str,
        now: Time,
    ) -> Result<(), Failure> {
        let body = bodies::render(&envelope.message, webhook, site, now).map_err(|error| Failure {
            error: format!("{error:#}"),
            is_refusal: true,
            retry_after: None,
        })?;
        let timestamp = now.timestamp();
        let mut request = (self.0.post(webhook.url.expose()).headers(webhook.headers.clone()))
            .header("webhook-id", &envelope.id)
            .header("webhook-timestamp", timestamp);
        if !webhook.signing_keys.is_empty() {
            request = request.header("webhook-signature", sign(&webhook.signing_keys, &envelope.id, timestamp, &body));
        }
        // The answer's body is never read: it could be endless, or repeat a secret.
        let response = request.body(body).send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let hint = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        Err(Failure {
            error: format!("it answered {status}{hint}"),
            is_refusal: matches!(
                status,
                StatusCode::BAD_REQUEST
                    | StatusCode::GONE
                    | StatusCode::PAYLOAD_TOO_LARGE
                    | StatusCode::UNPROCESSABLE_ENTITY
            ),
            retry_after: crate::forward::retry_after(response.headers()),
        })
    }
}

fn unreachable(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let root = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    let error = match root {
        Some(root) if !error.is_timeout() => format!("it cannot be reached: {root}"),
        _ => format!("it gave no answer in {TIME_LIMIT:?}"),
    };
    Failure { error, is_refusal: false, retry_after: None }
}

fn sign(keys: &[hmac::Key], id: &str, timestamp: i64, body: &str) -> String {
    let content = format!("{id}.{timestamp}.{body}");
    let signature = |key| format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, content.as_bytes())));
    keys.iter().map(signature).collect::<Vec<_>>().join(" ")
}
