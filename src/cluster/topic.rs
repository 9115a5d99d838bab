//! The Kafka topic, which is the cluster's log, and the writing side of it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{FutureProducer, FutureRecord};

use super::bucket::Bucket;
use super::client::{self, Quiet, refused_setting};
use super::message::{self, Header};
use super::shard::{self, Shard};
use crate::config::cluster::ClusterConfig;
use crate::health::{Health, REFUSING_SPANS};
use crate::log::{self, Entry, Position, Sink};

/// PHP workers run no job while they wait for an answer.
const DELIVERY_TIME: Duration = Duration::from_secs(5);
const SETUP_TIME: Duration = Duration::from_secs(15);
/// What Kafka adds to a message, generously.
const FRAMING_BYTES: u64 = 1000;
/// Tells the broker to use its own default.
const BROKERS_CHOICE: i32 = -1;

pub struct Topic {
    pub config: ClusterConfig,
    producer: FutureProducer<Quiet>,
    bucket: Bucket,
    health: Health,
}

impl Topic {
    /// Creates the topic if there is none.
    pub async fn open(config: ClusterConfig, bucket: Bucket, health: Health) -> Result<Self> {
        create(&config).await?;
        let settings = [
            ("acks", "all"),
            ("enable.idempotence", "true"),
            ("compression.type", "lz4"),
            // Requests that arrive during a round trip still share the next.
            ("linger.ms", "1"),
            ("queue.buffering.max.kbytes", "262144"),
            ("message.timeout.ms", &DELIVERY_TIME.as_millis().to_string()),
            ("message.max.bytes", &(config.record_size.0 + FRAMING_BYTES).to_string()),
        ];
        let producer = client::settings(&config, &settings).create_with_context(Quiet).map_err(refused_setting)?;
        Ok(Self { config, producer, bucket, health })
    }

    /// Returns once the replicas have the entry, with the position after it.
    pub async fn append_to(&self, shard: Shard, entry: Entry) -> Result<Position> {
        let (header, request) = Header::of(entry);
        let mut message = message::encode(&header, &request);
        if message.len() as u64 > self.config.record_size.0 {
            let key = format!("{}/parked/{:032x}", shard.folder(), rand::random::<u128>());
            self.bucket.write(&key, message.into()).await?;
            message = message::encode(&Header::Parked(key), &[]);
        }
        let record = FutureRecord::<(), _>::to(&self.config.topic).partition(shard.partition()).payload(&message);
        match self.producer.send(record, Duration::ZERO).await {
            Ok(delivery) => {
                self.health.clear(log::COMPONENT);
                Ok(Position(u64::try_from(delivery.offset).context("Kafka gave no offset")? + 1))
            }
            Err((error, _)) => {
                self.health.report(log::COMPONENT, format!("Kafka takes no records ({error}), so {REFUSING_SPANS}"));
                bail!("Kafka did not take the record: {error}")
            }
        }
    }

    /// A node that is not ready gets no spans, so only this can show that Kafka is back.
    pub async fn probe_while_failing(&self) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.health.problems().contains_key(log::COMPONENT) {
                _ = self.append_to(Shard(rand::random_range(0..self.config.shards)), Entry::Tick).await;
            }
        }
    }
}

#[async_trait]
impl Sink for Topic {
    /// If one part fails, the sender repeats them all, and the join drops the copies.
    async fn append(&self, entry: Entry) -> Result<()> {
        let Entry::Spans { application, imported, request } = entry else { bail!("only a shard's owner logs that") };
        let parts = shard::split(&application, &request, self.config.shards).into_iter().map(|(shard, request)| {
            self.append_to(shard, Entry::Spans { application: application.clone(), imported, request })
        });
        try_join_all(parts).await.map(drop)
    }

    /// Kafka holds what the owners have not reached, so no sender need wait for them.
    fn backlog(&self) -> u64 {
        0
    }
}

async fn create(config: &ClusterConfig) -> Result<()> {
    let admin: AdminClient<_> = client::settings(config, &[]).create_with_context(Quiet).map_err(refused_setting)?;
    let ClusterConfig { topic, shards, brokers, .. } = config;
    let deadline = tokio::time::Instant::now() + SETUP_TIME;
    loop {
        // Asking about all topics, since asking about one may create it with the broker's partition count.
        let known = tokio::task::block_in_place(|| admin.inner().fetch_metadata(None, SETUP_TIME));
        let known = known.with_context(|| format!("cannot reach Kafka at {}", brokers.join(", ")))?;
        if let Some(found) = known.topics().iter().find(|found| found.name() == topic && found.error().is_none()) {
            let partitions = found.partitions().len();
            ensure!(
                partitions == usize::from(*shards),
                "the topic {topic} has {partitions} partitions, and cluster.shards is {shards}"
            );
            return Ok(());
        }
        ensure!(tokio::time::Instant::now() < deadline, "the topic {topic} was created, but does not appear");
        // One clock for each partition, whatever those of the receivers say.
        let new = NewTopic::new(topic, (*shards).into(), TopicReplication::Fixed(BROKERS_CHOICE))
            .set("message.timestamp.type", "LogAppendTime");
        match admin.create_topics([&new], &AdminOptions::new().request_timeout(Some(SETUP_TIME))).await?.pop() {
            Some(Err((_, code))) if code != RDKafkaErrorCode::TopicAlreadyExists => {
                bail!("cannot create the topic {topic}: {code}")
            }
            _ => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
}
