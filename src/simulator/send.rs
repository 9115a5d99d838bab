//! Delivers simulated requests over OTLP/HTTP.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
use serde::Serialize;
use url::Url;

use super::Request;
use crate::time::Timestamp;

const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct Sender {
    /// The receiver, without `/v1/traces`.
    pub url: Url,
    /// How many requests may be in flight.
    pub senders: usize,
    /// Opens a connection for each request, as PHP does.
    pub reconnect: bool,
    /// Holds each request back until the wall clock reaches its arrival time.
    pub real_time: bool,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub requests: usize,
    pub spans: usize,
    /// How often the receiver asked to slow down.
    pub pushed_back: usize,
    pub seconds: f64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub max_ms: Option<f64>,
}

struct Delivery {
    spans: usize,
    pushed_back: usize,
    latency: Duration,
}

impl Sender {
    /// Sends every request, and times each from its first try to its acknowledgement.
    pub async fn send(&self, requests: impl Iterator<Item = Request> + Send + 'static) -> Result<Report> {
        let client = reqwest::Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(if self.reconnect { 0 } else { self.senders })
            .build()?;
        let url = self.url.join("v1/traces")?;
        let start = Instant::now();
        let (mut spans, mut pushed_back, mut latencies) = (0, 0, Vec::new());
        generate(requests, self.real_time)
            .map(|request| deliver(&client, &url, request))
            .buffer_unordered(self.senders)
            .try_for_each(|delivery| {
                spans += delivery.spans;
                pushed_back += delivery.pushed_back;
                latencies.push(delivery.latency);
                std::future::ready(Ok(()))
            })
            .await?;
        latencies.sort();
        let quantile = |share: f64| {
            let index = (latencies.len() as f64 * share).ceil() as usize;
            latencies.get(index.saturating_sub(1)).map(|latency| latency.as_secs_f64() * 1e3)
        };
        Ok(Report {
            requests: latencies.len(),
            spans,
            pushed_back,
            seconds: start.elapsed().as_secs_f64(),
            p50_ms: quantile(0.5),
            p99_ms: quantile(0.99),
            max_ms: quantile(1.0),
        })
    }
}

/// Runs the model on a thread of its own, which ends soon after the stream is dropped.
fn generate(requests: impl Iterator<Item = Request> + Send + 'static, real_time: bool) -> impl Stream<Item = Request> {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(16);
    std::thread::spawn(move || {
        for request in requests {
            if real_time {
                std::thread::sleep(request.at.since(Timestamp::now()));
            }
            if sender.blocking_send(request).is_err() {
                break;
            }
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context))
}

async fn deliver(client: &reqwest::Client, url: &Url, request: Request) -> Result<Delivery> {
    let start = Instant::now();
    let mut pushed_back = 0;
    loop {
        let post = client.post(url.clone()).header(CONTENT_TYPE, "application/x-protobuf").body(request.body.clone());
        let response = post.send().await.with_context(|| format!("cannot send to {url}"))?;
        let status = response.status();
        let answer = response.bytes().await?;
        match status {
            StatusCode::OK => return Ok(Delivery { spans: request.spans, pushed_back, latency: start.elapsed() }),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => pushed_back += 1,
            _ => bail!("{url} answered {status}: {}", String::from_utf8_lossy(&answer)),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
