//! The shards that this node owns. Each runs the engine of a single machine, with its partition as the log.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tempfile::TempDir;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::checkpoints::Checkpoints;
use super::claim::Claim;
use super::feed::Feed;
use super::shard::Shard;
use super::tenure::{Slot, Tenures, Term};
use super::topic::Topic;
use crate::config::{Config, LiveConfig};
use crate::engine::{Attachments, Figures, Runner};
use crate::health::Health;
use crate::log::Entry;
use crate::store::Snapshot;

const TICK: Duration = Duration::from_secs(1);

pub struct Owner {
    topic: Arc<Topic>,
    tenures: Tenures,
    config: LiveConfig,
    open: Vec<Slot<OpenShard>>,
    figures: Figures,
    owned: Gauge,
    takeovers: Counter,
}

struct OpenShard {
    feed: Arc<Feed>,
    runner: Runner,
    claim: Arc<Claim>,
    directory: Arc<TempDir>,
    /// Of its own, or one shard's recovery would clear another's problem.
    health: Health,
}

/// A shard's tables at one moment, which stay readable if the shard moves.
#[derive(Clone)]
pub struct ShardSnapshot {
    pub tables: Snapshot,
    _directory: Arc<TempDir>,
}

impl Owner {
    pub fn new(topic: Arc<Topic>, tenures: Tenures, config: LiveConfig) -> Self {
        let open = Shard::all(topic.config.shards).map(|_| Slot::default()).collect();
        let (figures, owned, takeovers) = Default::default();
        Self { topic, tenures, config, open, figures, owned, takeovers }
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.figures.register(registry);
        registry.register("cluster_owned_shards", "Shards that this node serves", self.owned.clone());
        registry.register("cluster_takeovers", "Shards that this node has restored", self.takeovers.clone());
    }

    /// Holds all that any node acknowledged before the call. That is so even on a node that has been deposed and not
    /// yet heard, since it too reads the partition up to a record that it writes now.
    pub async fn snapshot(&self, shard: Shard) -> Result<ShardSnapshot> {
        let open = self.open.get(usize::from(shard.0)).and_then(Slot::get).context("it is changing hands")?;
        open.claim.check()?;
        open.feed.append(Entry::Tick).await?;
        Ok(ShardSnapshot { tables: open.runner.sync().await?.snapshot(), _directory: open.directory.clone() })
    }

    pub async fn own(self: Arc<Self>, shard: Shard, revoked: CancellationToken) {
        self.tenures.hold(shard.folder(), revoked, |term| self.serve(shard, term)).await;
    }

    async fn serve(&self, shard: Shard, term: Term) -> Result<()> {
        let config = Config::clone(&self.config.borrow());
        let policy = config.policy_text().to_owned();
        let open = Arc::new(self.restore(shard, term, config).await?);
        let started = async {
            open.feed.append(Entry::Started).await?;
            open.feed.append(Entry::Configured(policy.clone())).await
        };
        let started = started.await;
        if started.is_ok() {
            self.open[usize::from(shard.0)].show(&open);
            tracing::info!("{shard} is served here");
            self.takeovers.inc();
            self.owned.inc();
            let ticking = open.claim.ended.run_until_cancelled(self.tick(shard, &open, policy));
            self.tenures.stopping.run_until_cancelled(ticking).await;
            self.owned.dec();
        }
        // With the claim ended this commits nothing, and only waits for the engine's threads.
        if started.is_err() {
            open.claim.ended.cancel();
        }
        let stopped = open.runner.shutdown().await;
        started.and(stopped)
    }

    async fn restore(&self, shard: Shard, Term { claim, directory }: Term, mut config: Config) -> Result<OpenShard> {
        config.storage.write_once = true;
        let (topic, figures, health) = (self.topic.clone(), self.figures.clone(), Health::default());
        let restore = move || {
            let checkpoints = Checkpoints::restore(claim.clone(), directory.path(), Handle::current())?;
            let policy = config.policy_text().to_owned();
            let feed = Arc::new(Feed::open(topic, shard, claim.clone(), policy, health.clone())?);
            let attachments = Attachments { spool: None, keeper: Some(Arc::new(checkpoints)), figures };
            let runner = Runner::start_with(directory.path(), &config, feed.clone(), attachments, health.clone())?;
            Ok(OpenShard { feed, runner, claim, directory, health })
        };
        tokio::task::spawn_blocking(restore).await?
    }

    /// Moves the shard's clock and policy on, and shows its problems as the node's. `policy` is the one in its log.
    async fn tick(&self, shard: Shard, open: &OpenShard, mut policy: String) {
        loop {
            let problems: Vec<_> = open
                .health
                .problems()
                .into_iter()
                .map(|(component, problem)| format!("{component}: {problem}"))
                .collect();
            match problems.is_empty() {
                true => self.tenures.health.clear(&shard.folder()),
                false => self.tenures.health.report(&shard.folder(), problems.join("; ")),
            }
            tokio::time::sleep(TICK).await;
            let wanted = self.config.borrow().policy_text().to_owned();
            let entry = if wanted == policy { Entry::Tick } else { Entry::Configured(wanted.clone()) };
            match open.feed.append(entry).await {
                Ok(()) => {
                    policy = wanted;
                    open.health.clear("ticks");
                }
                Err(error) => open.health.report("ticks", error),
            }
        }
    }
}
