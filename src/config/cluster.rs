//! `[cluster]`: the brokers, and how the nodes reach each other.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use url::Url;

use super::{Config, Period, Secret, Size};

/// The client properties on which acknowledgements, order and ownership rest.
const OWN_PROPERTIES: [&str; 10] = [
    "acks",
    "request.required.acks",
    "enable.idempotence",
    "transactional.id",
    "bootstrap.servers",
    "group.id",
    "enable.auto.commit",
    "auto.offset.reset",
    "partition.assignment.strategy",
    "session.timeout.ms",
];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterConfig {
    /// Each as `host:port`.
    pub brokers: Vec<String>,
    /// Also names the consumer group.
    #[serde(default = "default_topic")]
    pub topic: String,
    /// The topic's partitions.
    #[serde(default = "default_shards")]
    pub shards: u16,
    /// Where this node answers the others.
    pub listen: SocketAddr,
    /// The `host:port` under which they reach it, if not `listen`.
    advertise: Option<String>,
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// What signed the nodes' certificates, if they do not all have the same.
    pub authority: Option<PathBuf>,
    /// How long a node may be silent before its shards go to others.
    #[serde(default = "default_session")]
    pub session: Period,
    /// A larger request travels through the bucket.
    #[serde(default = "default_record_size")]
    pub record_size: Size,
    /// A query whose tables have this many rows is spread over the nodes.
    #[serde(default = "default_spread_rows")]
    pub spread_rows: usize,
    /// librdkafka's properties.
    #[serde(default)]
    pub kafka: BTreeMap<String, Secret>,
}

fn default_topic() -> String {
    "queuelens".to_owned()
}

fn default_shards() -> u16 {
    12
}

fn default_session() -> Period {
    Period::seconds(10)
}

fn default_record_size() -> Size {
    Size(900_000)
}

fn default_spread_rows() -> usize {
    100_000
}

impl ClusterConfig {
    pub fn own_url(&self) -> Result<Url> {
        let address = self.advertise.clone().unwrap_or_else(|| self.listen.to_string());
        let url = Url::parse(&format!("https://{address}")).ok();
        let url = url.filter(|url| url.port().is_some_and(|port| port > 0) && url.path() == "/");
        url.context("cluster.advertise, or else cluster.listen, must be a host and a port that other nodes can reach")
    }

    pub fn validate(&self, whole: &Config) -> Result<()> {
        ensure!(whole.storage.url.is_some(), "[cluster] needs storage.url: a new owner takes a shard from the bucket");
        ensure!(whole.forward.is_empty(), "a cluster cannot [[forward]]; let a Collector in front of it send a copy");
        ensure!(!self.brokers.is_empty(), r#"cluster.brokers needs an entry, such as "kafka:9092""#);
        ensure!((1..=4096).contains(&self.shards), "cluster.shards must be from 1 to 4096");
        ensure!(
            (Period::seconds(6)..=Period::seconds(300)).contains(&self.session),
            "cluster.session must be from 6s to 5m"
        );
        ensure!(
            (Size(10_000)..=Size::mebibytes(32)).contains(&self.record_size),
            "cluster.record_size must be from 10kB to 32MiB"
        );
        ensure!(
            self.advertise.is_some() || !self.listen.ip().is_unspecified(),
            "cluster.listen is {}, so cluster.advertise must say where other nodes reach this one",
            self.listen
        );
        for name in OWN_PROPERTIES {
            ensure!(!self.kafka.contains_key(name), "cluster.kafka cannot set {name}: queuelens sets it itself");
        }
        self.own_url().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORAGE: &str = "[storage]\nurl = 's3://bucket'\n";
    const CLUSTER: &str = "[cluster]\nbrokers = ['kafka:9092']\ncertificate = 'c'\nkey = 'k'\n";

    #[test]
    fn a_node_is_reached_where_it_listens_unless_it_says_otherwise() {
        let url = |keys: &str| {
            let config = Config::parse(&format!("{STORAGE}{CLUSTER}{keys}")).unwrap();
            config.cluster.unwrap().own_url().unwrap().to_string()
        };
        assert_eq!(url("listen = '10.0.0.1:4390'"), "https://10.0.0.1:4390/");
        assert_eq!(url("listen = '0.0.0.0:4390'\nadvertise = 'node-1:4391'"), "https://node-1:4391/");
    }

    #[test]
    fn a_cluster_that_could_not_keep_its_promises_is_refused() {
        let listen = "listen = '10.0.0.1:4390'\n";
        for (text, cause) in [
            (format!("{CLUSTER}{listen}"), "needs storage.url"),
            (format!("{STORAGE}{CLUSTER}listen = '0.0.0.0:4390'"), "cluster.advertise must say"),
            (format!("{STORAGE}{CLUSTER}{listen}advertise = 'node-1'"), "a host and a port"),
            (format!("{STORAGE}{CLUSTER}{listen}shards = 0"), "cluster.shards"),
            (format!("{STORAGE}{CLUSTER}{listen}kafka.acks = '1'"), "cannot set acks"),
        ] {
            let error = format!("{:#}", Config::parse(&text).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
