//! What stands behind the ports: one machine's pipeline, or a node's part of a cluster.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use futures::FutureExt;
use futures::future::BoxFuture;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use super::Pipeline;
use crate::alerts::{self, Alerts};
use crate::config::LiveConfig;
use crate::health::Health;
use crate::log::{Entry, Log, Sink};
use crate::query::Queries;
use crate::time::Timestamp;

const TICK: Duration = Duration::from_secs(1);

pub struct Core {
    pub sink: Arc<dyn Sink>,
    pub queries: Queries,
    pub alert_routes: Router,
    /// Stores all that was acknowledged, and ends the rest.
    pub stop: BoxFuture<'static, Result<()>>,
}

impl Core {
    /// Returns once spans may be appended. `web` is where the alerts' links lead.
    pub async fn start(
        data_dir: &Path,
        live: LiveConfig,
        health: Health,
        web: SocketAddr,
        registry: &mut Registry,
    ) -> Result<Self> {
        let config = live.borrow().clone();
        #[cfg(feature = "cluster")]
        if let Some(cluster) = config.cluster.clone() {
            return crate::cluster::start(data_dir, cluster, live, health, web, registry).await;
        }
        let pipeline = Pipeline::start(data_dir, &config, &health).await?;
        let (log, runner) = (pipeline.log.clone(), pipeline.runner.clone());
        let synced_store = move || {
            let runner = runner.clone();
            async move { runner.sync().await }.boxed()
        };
        let queries = Queries::new(synced_store, live.clone())?;
        let alerts = Alerts::open(data_dir, live.clone(), queries.clone(), health, web, Timestamp::now())?;
        let log_bytes = Gauge::default();
        registry.register("log_bytes", "Size of the log's segments", log_bytes.clone());
        pipeline.register_metrics(registry);
        alerts.register_metrics(registry);

        let mut background = JoinSet::new();
        background.spawn(alerts.clone().run(CancellationToken::new()));
        background.spawn(tick(log.clone(), live, config.policy_text().to_owned(), log_bytes));
        let stop = async move {
            background.shutdown().await;
            pipeline.stop().await
        };
        Ok(Self { sink: log, queries, alert_routes: alerts::router(alerts), stop: stop.boxed() })
    }
}

/// Ticks the log, and records each new policy. `policy` is the one that the log already holds.
async fn tick(log: Arc<Log>, mut config: LiveConfig, mut policy: String, log_bytes: Gauge) {
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            Ok(()) = config.changed() => {}
        }
        let wanted = config.borrow().policy_text().to_owned();
        let entry = if wanted == policy { Entry::Tick } else { Entry::Configured(wanted.clone()) };
        // The log reports its own errors.
        if log.append(entry).await.is_ok() {
            policy = wanted;
        }
        log.review_damage();
        log_bytes.set(log.size() as i64);
    }
}
