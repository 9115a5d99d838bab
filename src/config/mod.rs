//! `queuelens.toml`: a file per section, and how the whole is loaded.

pub mod alerts;
pub mod attributes;
pub mod cluster;
pub mod forward;
mod load;
mod overrides;
mod patterns;
pub mod prices;
pub mod query;
pub mod queues;
pub mod redact;
mod secret;
pub mod server;
pub mod storage;
mod units;
mod watch;

use std::path::Path;

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

pub use load::Origin;
pub use patterns::ByPattern;
pub use secret::Secret;
pub use units::{Amount, Period, Share, Size};

/// The sections that decide what the tables hold. They are written to the log, so none may hold a secret.
const POLICY_SECTIONS: [&str; 4] = ["queues", "sampling", "attributes", "prices"];

/// The sections and keys that are read once, at the start. All others follow a reload.
const RESTART_KEYS: &[&str] = &[
    "server",
    "limits",
    "tls",
    "storage",
    "postgres",
    "forward",
    "cluster",
    "query.memory_limit",
    "query.spill_dir",
    "query.spill_limit",
];

/// The config in force, and word of each reload.
pub type LiveConfig = tokio::sync::watch::Receiver<std::sync::Arc<Config>>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub queues: ByPattern<queues::QueueConfig>,
    pub sampling: queues::SamplingConfig,
    pub attributes: attributes::AttributesConfig,
    pub prices: prices::PricesConfig,
    pub alerts: alerts::AlertsConfig,
    pub webhooks: Vec<alerts::WebhookConfig>,
    pub forward: Vec<forward::ForwardConfig>,
    pub storage: storage::StorageConfig,
    pub cluster: Option<cluster::ClusterConfig>,
    pub query: query::QueryConfig,
    pub postgres: Option<query::PostgresConfig>,
    pub server: server::ServerConfig,
    pub limits: server::LimitsConfig,
    pub auth: server::AuthConfig,
    pub tls: Option<server::TlsConfig>,
    pub redact: redact::RedactConfig,
    #[serde(skip)]
    policy_text: String,
    /// Of each of [`RESTART_KEYS`]. Their text may hold secrets.
    #[serde(skip)]
    restart_digests: Vec<Option<u64>>,
}

impl Config {
    /// The given file, else `queuelens.toml` if there is one, with the environment's overrides.
    pub fn load(file: Option<&Path>) -> anyhow::Result<Self> {
        Origin::new(file).load()
    }

    /// The text alone, without overrides.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        Origin::default().parse(text)
    }

    /// The rules that span several sections. Those within one belong to its `Deserialize`, whose errors get a line.
    fn validate(&self) -> anyhow::Result<()> {
        alerts::check(self)?;
        self.auth.validate()?;
        self.storage.validate()?;
        self.cluster.iter().try_for_each(|cluster| cluster.validate(self))?;
        forward::validate(&self.forward)?;
        Ok(())
    }

    /// For whatever takes the data directory to hold the tables.
    pub fn check_single_machine(&self) -> anyhow::Result<()> {
        let why = match cfg!(feature = "cluster") {
            true => "a node's data directory is only a cache; go through a running node, with --url",
            false => "this queuelens was built without it; build it with `--features cluster`",
        };
        anyhow::ensure!(self.cluster.is_none(), "the config has [cluster], and {why}");
        Ok(())
    }

    fn written_as(self, mut written: toml::Table) -> Self {
        let digest = |path: &&str| {
            let mut keys = path.split('.');
            let value = written.get(keys.next()?).and_then(|section| keys.try_fold(section, toml::Value::get))?;
            Some(xxh3_64(value.to_string().as_bytes()))
        };
        let restart_digests = RESTART_KEYS.iter().map(digest).collect();
        written.retain(|section, _| POLICY_SECTIONS.contains(&section));
        // A queue's alert settings are no policy, and may name rules that only [alerts] knows.
        let queues =
            written.get_mut("queues").and_then(toml::Value::as_table_mut).into_iter().flat_map(|all| all.iter_mut());
        queues.filter_map(|(_, queue)| queue.as_table_mut()).for_each(|queue| drop(queue.remove("alerts")));
        Self { policy_text: written.to_string(), restart_digests, ..self }
    }

    /// The sections and keys that differ from `at_start` and do not follow a reload.
    fn needs_restart_since<'a>(&'a self, at_start: &'a Self) -> impl Iterator<Item = &'static str> + 'a {
        let digests = self.restart_digests.iter().zip(&at_start.restart_digests);
        RESTART_KEYS.iter().zip(digests).filter(|(_, (now, then))| now != then).map(|(path, _)| *path)
    }

    /// The sections that decide what the tables hold, as text that [`Config::parse`] reads.
    pub fn policy_text(&self) -> &str {
        &self.policy_text
    }
}
