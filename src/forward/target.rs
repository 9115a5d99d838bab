//! Follows the spool for one backend. Its place is saved after each block, so delivery is at least once.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

use super::answer::Answer;
use super::block::{self, SpooledSpan};
use super::spool::{Found, Spool};
use super::{Metrics, grpc, http};
use crate::config::forward::{ForwardConfig, Protocol};
use crate::health::Health;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_HINT: Duration = Duration::from_secs(600);
/// A backend's restart is no trouble of ours. This many failures in a row take about 10 seconds.
const FAILURES_UNTIL_REPORTED: u32 = 5;

enum Client {
    Grpc(grpc::Client),
    Http(http::Client),
}

pub(super) struct Target {
    config: ForwardConfig,
    client: Client,
    spool: Spool,
    committed: watch::Receiver<Option<u64>>,
    place_file: PathBuf,
    /// How far each target has come, and which of them this is.
    places: Arc<[AtomicU64]>,
    index: usize,
    health: Health,
    component: String,
    sent: Counter,
    rejected: Counter,
    retries: Counter,
    skipped_bytes: Counter,
    backlog_bytes: Gauge,
}

impl Target {
    pub fn new(
        config: &ForwardConfig,
        spool: &Spool,
        places: Arc<[AtomicU64]>,
        index: usize,
        metrics: &Metrics,
        health: &Health,
    ) -> Result<Self> {
        let name = config.name();
        let labels = [("target", name.clone())];
        Ok(Self {
            config: config.clone(),
            client: match config.protocol() {
                Protocol::Grpc => Client::Grpc(grpc::Client::new(config)?),
                Protocol::Http => Client::Http(http::Client::new(config)?),
            },
            spool: spool.clone(),
            committed: spool.watch_committed(),
            place_file: spool.dir().join(format!("{name}.place")),
            places,
            index,
            health: health.clone(),
            component: format!("forwarding to {name}"),
            sent: metrics.sent.get_or_create_owned(&labels),
            rejected: metrics.rejected.get_or_create_owned(&labels),
            retries: metrics.retries.get_or_create_owned(&labels),
            skipped_bytes: metrics.skipped_bytes.get_or_create_owned(&labels),
            backlog_bytes: metrics.backlog_bytes.get_or_create_owned(&labels),
        })
    }

    pub async fn run(mut self) {
        let Ok(Some(recovered)) = self.committed.wait_for(Option::is_some).await.map(|end| *end) else { return };
        // A new target, or one whose place was lost, starts with the oldest spans there are.
        let saved = std::fs::read_to_string(&self.place_file).ok().and_then(|text| text.parse().ok());
        let mut place = saved.or(self.spool.segment_from(0)).unwrap_or(recovered).min(recovered);
        loop {
            self.places[self.index].store(place, Ordering::Relaxed);
            self.backlog(place);
            let Ok(Some(end)) = self.committed.wait_for(|end| *end > Some(place)).await.map(|end| *end) else { return };
            let saved = match self.advance(place, end).await {
                Ok(next) => {
                    place = next;
                    self.save(place)
                }
                Err(error) => Err(error),
            };
            if let Err(error) = saved {
                self.health.report(&self.component, error);
                tokio::time::sleep(LONGEST_PAUSE).await;
            }
        }
    }

    /// Sends the block at `place`, or gives it up, and returns the place after it.
    async fn advance(&self, place: u64, end: u64) -> Result<u64> {
        let spool = self.spool.clone();
        let (next, why) = match tokio::task::spawn_blocking(move || spool.read(place, end)).await?? {
            Found::Gap { next } => (next, "they are missing or damaged"),
            Found::Block { block, next } => match self.send_block(&block, place).await {
                Ok(()) => return Ok(next),
                Err(Overrun { resume_at }) => (resume_at, "the backlog is over max_backlog"),
            },
        };
        self.skipped_bytes.inc_by(next - place);
        tracing::warn!("{}: {} bytes of spooled spans are given up, because {why}", self.component, next - place);
        Ok(next)
    }

    fn save(&self, place: u64) -> Result<()> {
        let draft = self.place_file.with_extension("draft");
        std::fs::write(&draft, place.to_string())?;
        std::fs::rename(draft, &self.place_file)?;
        self.places[self.index].store(place, Ordering::Relaxed);
        self.spool.trim(self.places.iter().map(|place| place.load(Ordering::Relaxed)).min().unwrap_or(place))
    }

    /// Updates the gauge, and says where to go on if more waits than may.
    fn backlog(&self, place: u64) -> Option<Overrun> {
        let end = self.committed.borrow().unwrap_or(place);
        self.backlog_bytes.set(end.saturating_sub(place) as i64);
        let oldest_allowed = end.checked_sub(self.config.max_backlog.0).filter(|oldest| *oldest > place)?;
        let resume_at = self.spool.segment_from(oldest_allowed).filter(|start| *start <= end)?;
        Some(Overrun { resume_at })
    }

    async fn send_block(&self, block: &[u8], place: u64) -> Result<(), Overrun> {
        let spans: Vec<SpooledSpan<'_>> = block::spans(block).collect();
        let mut parts = vec![spans.as_slice()];
        let mut failures = 0;
        while let Some(part) = parts.pop() {
            if let Some(overrun) = self.backlog(place) {
                return Err(overrun);
            }
            let count = part.len() as u64;
            match self.export(block::request(part, self.config.annotate).into()).await {
                Answer::Accepted { rejected, why } => {
                    self.sent.inc_by(count.saturating_sub(rejected));
                    self.reject(rejected.min(count), &why);
                    self.health.clear(&self.component);
                    failures = 0;
                }
                Answer::TooLarge if count > 1 => {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                }
                Answer::TooLarge => self.reject(count, "it is too large"),
                Answer::Refused { why } => {
                    self.reject(count, &why);
                    self.health.report(&self.component, self.presentable(&why));
                }
                Answer::Later { hint, why } => {
                    self.retries.inc();
                    failures += 1;
                    if failures >= FAILURES_UNTIL_REPORTED {
                        self.health.report(&self.component, self.presentable(&why));
                    }
                    tokio::time::sleep(pause(failures, hint)).await;
                    parts.push(part);
                }
            }
        }
        Ok(())
    }

    async fn export(&self, request: Bytes) -> Answer {
        let export = async {
            match &self.client {
                Client::Grpc(client) => client.export(request).await,
                Client::Http(client) => client.export(request).await,
            }
        };
        tokio::time::timeout(self.config.timeout.0, export).await.unwrap_or_else(Answer::unreachable)
    }

    fn reject(&self, count: u64, why: &str) {
        if count > 0 {
            self.rejected.inc_by(count);
            tracing::warn!("{}: {count} spans were refused: {}", self.component, self.presentable(why));
        }
    }

    /// A backend's words, on one short line and without a key that it may have echoed.
    fn presentable(&self, words: &str) -> String {
        let values = self.config.headers.0.values().filter_map(|value| value.to_str().ok());
        let keys = values.filter_map(|value| value.split_whitespace().next_back());
        let words = keys.fold(words.to_owned(), |words, key| words.replace(key, "[hidden]"));
        words.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(300).collect()
    }
}

/// The backlog is over its limit.
struct Overrun {
    resume_at: u64,
}

fn pause(failures: u32, hint: Option<Duration>) -> Duration {
    let backoff = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures - 1)).min(LONGEST_PAUSE);
    backoff.mul_f64(rand::random_range(0.75..1.25)).max(hint.unwrap_or_default().min(LONGEST_HINT))
}
