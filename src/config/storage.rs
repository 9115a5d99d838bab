//! `[storage]`: where the tables live, and for how long.

use std::time::Duration;

use anyhow::ensure;
use serde::Deserialize;
use url::Url;

use super::{Period, Secret, Size};
use crate::tables::Table;

const DAY: u64 = 86_400;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StorageConfig {
    /// `s3://bucket/prefix`. Without it the Parquet files stay in the data directory.
    pub url: Option<Url>,
    pub s3: S3Config,
    pub retention: Retention,
    /// The most that the tables may take in all.
    pub max_size: Option<Size>,
    /// How often rows that have settled are added to the Parquet files.
    pub publish_interval: Period,
    /// Publishes only finished files, so that a writer that has been replaced can put no older bytes under a name.
    #[serde(skip)]
    pub write_once: bool,
}

impl Default for StorageConfig {
    fn default() -> Self {
        Self {
            url: None,
            s3: S3Config::default(),
            retention: Retention::default(),
            max_size: None,
            publish_interval: Period::seconds(600),
            write_once: false,
        }
    }
}

impl StorageConfig {
    pub fn validate(&self) -> anyhow::Result<()> {
        if let Some(url) = &self.url {
            let plain = url.username().is_empty() && url.password().is_none() && url.query().is_none();
            ensure!(
                url.scheme() == "s3" && url.has_host() && url.port().is_none() && plain,
                r#"storage.url must look like "s3://bucket/prefix"; an endpoint and keys go under [storage.s3]"#
            );
        }
        ensure!(self.url.is_some() || self.s3 == S3Config::default(), "[storage.s3] has no effect without storage.url");
        ensure!(
            self.s3.access_key_id.is_some() == self.s3.secret_access_key.is_some(),
            "storage.s3 needs both access_key_id and secret_access_key, or neither"
        );
        ensure!(
            self.s3.endpoint.as_ref().is_none_or(|endpoint| matches!(endpoint.scheme(), "http" | "https")),
            "storage.s3.endpoint must start with https:// or http://"
        );
        ensure!(self.max_size.is_none_or(|size| size.0 >= 1_000_000), "storage.max_size must be at least 1MB");
        ensure!(self.publish_interval >= Period::seconds(1), "storage.publish_interval must be at least 1s");
        for table in Table::ALL {
            let long_enough = self.retention.of(table) >= Duration::from_secs(1);
            ensure!(long_enough, "storage.retention.{} must be at least 1s", table.name());
        }
        Ok(())
    }
}

/// What is not given here comes from the standard `AWS_*` environment variables.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct S3Config {
    pub endpoint: Option<Url>,
    pub region: Option<String>,
    pub access_key_id: Option<Secret>,
    pub secret_access_key: Option<Secret>,
}

/// How long each table keeps a row, from its arrival.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub jobs: Period,
    pub attempts: Period,
    pub llm_calls: Period,
    pub spans: Period,
}

impl Default for Retention {
    fn default() -> Self {
        let facts = Period::seconds(90 * DAY);
        Self { jobs: facts, attempts: facts, llm_calls: facts, spans: Period::seconds(7 * DAY) }
    }
}

impl Retention {
    pub fn of(&self, table: Table) -> Duration {
        match table {
            Table::Jobs => self.jobs.0,
            Table::Attempts => self.attempts.0,
            Table::LlmCalls => self.llm_calls.0,
            Table::Spans => self.spans.0,
        }
    }
}
