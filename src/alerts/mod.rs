//! Alerts: rules are queried, their rows move the alerts' states, and the changes go out as messages.
//!
//! `evaluate` and `reading` turn a rule into verdicts, `states` into firings and resolutions, `groups` into messages,
//! and `outbox` holds those for `delivery`. All of it is in one `Book`, which is on disk before a message leaves.

mod alert;
mod api;
mod backtest;
mod bodies;
mod book;
mod delivery;
mod downtime;
mod evaluate;
mod groups;
mod ledger;
mod link;
mod meters;
mod outbox;
mod overview;
mod reading;
mod schedule;
mod sender;
mod silences;
mod states;
#[cfg(test)]
mod tests;
mod text;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use futures::future::join_all;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use alert::{Alert, Ending, Phase, Time, to_the_second};
pub use api::router;
pub use backtest::{Backtest, BacktestRequest};
pub use delivery::TestResult;
pub use evaluate::check_queries;
pub use ledger::{FILE as LEDGER_FILE, Keeper};
pub use meters::Meters;
pub use outbox::{Delivery, DeliveryState};
pub use overview::{Deliveries, RuleOverview, RuleState};
pub use silences::Silence;
pub use text::one_line;

use crate::config::{Config, LiveConfig};
use crate::health::Health;
use crate::query::Queries;
use crate::tables::AlertsBuilder;
use crate::time::Timestamp;
use book::Book;
use ledger::Ledger;
use schedule::Lane;
use sender::Sender;

const COMPONENT: &str = "alerts";

/// Clones share their state.
#[derive(Clone)]
pub struct Alerts(Arc<Shared>);

struct Shared {
    /// Held across a write to disk, so async code takes it only on a blocking thread.
    book: Arc<Mutex<(Book, Ledger)>>,
    config: LiveConfig,
    queries: Queries,
    health: Health,
    /// Where links lead when the config gives no `external_url`.
    own_url: String,
    sender: Sender,
    has_mail: Notify,
    meters: Meters,
    /// A save can outlast the run, and must then show nothing: no one would be left to take it back.
    has_stopped: Mutex<bool>,
}

/// What outlasts one [`Alerts`], where several processes take turns at them.
#[derive(Default)]
pub struct Succession {
    pub keeper: Option<Keeper>,
    pub meters: Meters,
}

impl Alerts {
    /// Takes up where the last process left off, and adds the `alerts` table to `queries`.
    pub fn open(
        data_dir: &Path,
        config: LiveConfig,
        queries: Queries,
        health: Health,
        web: SocketAddr,
        now: Timestamp,
    ) -> anyhow::Result<Self> {
        Self::open_with(data_dir, Succession::default(), config, queries, health, web, now)
    }

    pub fn open_with(
        data_dir: &Path,
        Succession { keeper, meters }: Succession,
        config: LiveConfig,
        queries: Queries,
        health: Health,
        web: SocketAddr,
        now: Timestamp,
    ) -> anyhow::Result<Self> {
        let (ledger, mut book) = Ledger::open(data_dir, keeper)?;
        book.awake(now.into(), Duration::ZERO);
        book.outbox.retry_now();
        let book = Arc::new(Mutex::new((book, ledger)));
        // Weak, or the queries would keep the file locked.
        let history = Arc::downgrade(&book);
        queries.register_table("alerts", move || match history.upgrade() {
            Some(book) => book.lock().0.history_table(),
            None => AlertsBuilder::default().finish(),
        });
        let scheme = if config.borrow().tls.is_some() { "https" } else { "http" };
        let host = if web.ip().is_unspecified() { format!("localhost:{}", web.port()) } else { web.to_string() };
        Ok(Self(Arc::new(Shared {
            book,
            config,
            queries,
            health,
            own_url: format!("{scheme}://{host}"),
            sender: Sender::new()?,
            has_mail: Notify::new(),
            meters,
            has_stopped: Mutex::new(false),
        })))
    }

    /// Evaluates and delivers until `stop`. A message that is under way then is sent again at the next start.
    pub async fn run(self, stop: CancellationToken) {
        let lanes = join_all(Lane::ALL.map(|lane| self.evaluate_forever(lane)));
        stop.run_until_cancelled(async { tokio::join!(lanes, self.deliver_forever()) }).await;
        *self.0.has_stopped.lock() = true;
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.0.meters.register(registry);
    }

    /// The alerts that are pending or firing, the gravest and latest first.
    pub async fn active(&self) -> Vec<Alert> {
        let mut alerts: Vec<_> = self.read(|book| book.active.0.values().cloned().collect()).await;
        alerts.sort_by_key(|alert| std::cmp::Reverse((alert.is_firing(), alert.severity, alert.started_at)));
        alerts
    }

    /// The `alerts` table.
    pub async fn table(&self) -> RecordBatch {
        self.read(Book::history_table).await
    }

    /// The latest firings and resolutions that `is_wanted` accepts, newest first.
    pub async fn history(&self, limit: usize, is_wanted: impl Fn(&Alert) -> bool + Send + 'static) -> Vec<Alert> {
        self.read(move |book| {
            book.history.values().rev().filter(|event| is_wanted(event)).take(limit).cloned().collect()
        })
        .await
    }

    pub async fn backtest(&self, request: BacktestRequest, now: Timestamp) -> anyhow::Result<Backtest> {
        let downtime = self.read(|book| book.downtime.clone()).await;
        backtest::backtest(request, &self.config(), &self.0.queries, &downtime, now.into()).await
    }

    fn config(&self) -> Arc<Config> {
        self.0.config.borrow().clone()
    }

    async fn read<T: Send + 'static>(&self, look: impl FnOnce(&Book) -> T + Send + 'static) -> T {
        self.with_book(|book, _| look(book)).await
    }

    /// A change that cannot be saved still holds, so that a full disk can be told of.
    async fn change<T: Send + 'static>(&self, change: impl FnOnce(&mut Book) -> T + Send + 'static) -> T {
        let shared = self.0.clone();
        self.with_book(move |book, ledger| {
            let result = change(book);
            let saved = ledger.save(book);
            let has_stopped = shared.has_stopped.lock();
            if !*has_stopped {
                shared.meters.show(book);
                match saved {
                    Ok(()) => shared.health.clear(COMPONENT),
                    Err(error) => shared.health.report(COMPONENT, error),
                }
            }
            result
        })
        .await
    }

    async fn with_book<T: Send + 'static>(&self, work: impl FnOnce(&mut Book, &mut Ledger) -> T + Send + 'static) -> T {
        let book = self.0.book.clone();
        let work = tokio::task::spawn_blocking(move || {
            let (book, ledger) = &mut *book.lock();
            work(book, ledger)
        });
        match work.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and drops this task next.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
