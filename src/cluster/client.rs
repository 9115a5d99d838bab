//! What all Kafka clients of a node have in common.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};

use crate::config::cluster::ClusterConfig;

const QUIET_FOR: Duration = Duration::from_secs(5);

/// A client's settings: `defaults`, then the operator's.
pub fn settings(config: &ClusterConfig, defaults: &[(&str, &str)]) -> ClientConfig {
    let mut client = ClientConfig::new();
    client.set("bootstrap.servers", config.brokers.join(",")).set("client.id", "queuelens");
    client.set("reconnect.backoff.max.ms", "1000").set("enable.metrics.push", "false");
    let operators = config.kafka.iter().map(|(name, value)| (name.as_str(), value.expose()));
    for (name, value) in defaults.iter().copied().chain(operators) {
        client.set(name, value);
    }
    client
}

/// The library's own text would quote the value, which may be a password.
pub fn refused_setting(error: KafkaError) -> anyhow::Error {
    match error {
        KafkaError::ClientConfig(_, _, name, _) => anyhow!("cluster.kafka: {name} is unknown, or its value is invalid"),
        other => anyhow!(other).context("cannot set up a Kafka client"),
    }
}

/// While a broker is away, each client would log every try to reach it.
pub fn warn_sparingly(trouble: impl std::fmt::Display) {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock();
    if last.is_none_or(|last| last.elapsed() >= QUIET_FOR) {
        *last = Some(Instant::now());
        tracing::warn!("Kafka: {trouble}");
    }
}

/// Logs through [`warn_sparingly`].
pub struct Quiet;

impl ClientContext for Quiet {
    fn log(&self, _: RDKafkaLogLevel, _: &str, message: &str) {
        warn_sparingly(message);
    }

    fn error(&self, _: KafkaError, reason: &str) {
        warn_sparingly(reason);
    }
}

impl ConsumerContext for Quiet {}
