//! Which shards this node should own, as a Kafka consumer group deals them out. Its consumer reads no records.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::client::{self, Quiet, warn_sparingly};
use super::shard::Shard;
use crate::config::cluster::ClusterConfig;

const POLL: Duration = Duration::from_millis(200);
/// The others learn of a rebalance at their next heartbeat.
const HEARTBEAT_MILLIS: &str = "1000";

/// A shard is this node's until `revoked`.
pub struct Assignment {
    pub shard: Shard,
    pub revoked: CancellationToken,
}

struct Dealer {
    assignments: mpsc::UnboundedSender<Assignment>,
    held: Mutex<HashMap<i32, CancellationToken>>,
    shards: u16,
}

impl ClientContext for Dealer {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        Quiet.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        Quiet.error(error, reason);
    }
}

impl ConsumerContext for Dealer {
    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let mut held = self.held.lock();
        match rebalance {
            Rebalance::Assign(partitions) => {
                if let Err(error) = consumer.pause(partitions) {
                    tracing::warn!("cannot pause the group's consumer: {error}");
                }
                // Partitions that were added to the topic get no records.
                for shard in Shard::all(self.shards) {
                    if partitions.elements().iter().any(|element| element.partition() == shard.partition()) {
                        let revoked = CancellationToken::new();
                        held.insert(shard.partition(), revoked.clone()).inspect(|earlier| earlier.cancel());
                        _ = self.assignments.send(Assignment { shard, revoked });
                    }
                }
            }
            Rebalance::Revoke(partitions) => {
                let elements = partitions.elements();
                elements.iter().filter_map(|element| held.remove(&element.partition())).for_each(|held| held.cancel());
            }
            Rebalance::Error(_) => held.drain().for_each(|(_, held)| held.cancel()),
        }
    }
}

pub struct Membership {
    leave: CancellationToken,
    left: CancellationToken,
}

impl Membership {
    pub fn join(config: &ClusterConfig) -> Result<(Self, mpsc::UnboundedReceiver<Assignment>)> {
        let (assignments, received) = mpsc::unbounded_channel();
        let settings = [
            ("group.id", config.topic.as_str()),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("session.timeout.ms", &config.session.0.as_millis().to_string()),
            ("heartbeat.interval.ms", HEARTBEAT_MILLIS),
            ("enable.auto.commit", "false"),
        ];
        let dealer = Dealer { assignments, held: Mutex::default(), shards: config.shards };
        let consumer: BaseConsumer<_> =
            client::settings(config, &settings).create_with_context(dealer).map_err(client::refused_setting)?;
        consumer.subscribe(&[&config.topic])?;
        let membership = Self { leave: CancellationToken::new(), left: CancellationToken::new() };
        let (leave, left) = (membership.leave.clone(), membership.left.clone().drop_guard());
        std::thread::Builder::new().name("group".into()).spawn(move || {
            while !leave.is_cancelled() {
                if let Some(Err(error)) = consumer.poll(POLL) {
                    warn_sparingly(error);
                }
            }
            drop((consumer, left));
        })?;
        Ok((membership, received))
    }

    /// Lets the others take over now, and not only after the session has run out.
    pub async fn leave(self) {
        self.leave.cancel();
        _ = tokio::time::timeout(Duration::from_secs(5), self.left.cancelled()).await;
    }
}
