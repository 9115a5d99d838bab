//! `queuelens.toml`: a file per section, and how the whole is loaded.

pub mod alerts;
pub mod attributes;
pub mod forward;
mod patterns;
pub mod prices;
pub mod query;
pub mod queues;
pub mod redact;
pub mod server;
pub mod storage;
mod units;

use serde::Deserialize;

pub use patterns::ByPattern;
pub use units::{Period, Share, Size};

/// The sections that decide what the tables hold. They are written to the log, so none may hold a secret.
const POLICY_SECTIONS: [&str; 4] = ["queues", "sampling", "attributes", "prices"];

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
    pub query: query::QueryConfig,
    pub postgres: Option<query::PostgresConfig>,
    pub server: server::ServerConfig,
    pub limits: server::LimitsConfig,
    pub auth: server::AuthConfig,
    pub tls: Option<server::TlsConfig>,
    pub redact: redact::RedactConfig,
    #[serde(skip)]
    policy_text: String,
}

impl Config {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let config: Self = toml::from_str(text)?;
        let mut policy: toml::Table = text.parse()?;
        policy.retain(|section, _| POLICY_SECTIONS.contains(&section));
        Ok(Self { policy_text: policy.to_string(), ..config })
    }

    /// The sections that decide what the tables hold, as text that [`Config::parse`] reads.
    pub fn policy_text(&self) -> &str {
        &self.policy_text
    }
}
