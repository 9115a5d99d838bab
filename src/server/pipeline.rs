//! An open data directory: its log, and the engine that follows it.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use prometheus_client::registry::Registry;

use crate::config::Config;
use crate::engine::Runner;
use crate::forward::{Forwarder, Spool};
use crate::health::Health;
use crate::log::{DataDir, Entry, Log};

pub struct Pipeline {
    pub log: Arc<Log>,
    pub runner: Runner,
    forwarder: Forwarder,
    _lock: DataDir,
}

impl Pipeline {
    /// Returns once spans may be appended. The engine may still be replaying earlier ones.
    pub async fn start(data_dir: &Path, config: &Config, health: &Health) -> Result<Self> {
        config.check_single_machine()?;
        let lock = DataDir::open(data_dir)?;
        let log = Log::open(data_dir, health.clone())?;
        let spool = Spool::open(data_dir)?;
        let forwarder = Forwarder::start(&spool, &config.forward, health)?;
        let runner =
            tokio::task::block_in_place(|| Runner::start(data_dir, config, log.clone(), Some(spool), health.clone()))?;
        log.append(Entry::Started).await?;
        log.append(Entry::Configured(config.policy_text().to_owned())).await?;
        Ok(Self { log, runner, forwarder, _lock: lock })
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.runner.register_metrics(registry);
        self.forwarder.register_metrics(registry);
    }

    /// Processes and stores all that is in the log, and gives the directory up.
    pub async fn stop(self) -> Result<()> {
        self.runner.shutdown().await
    }
}
