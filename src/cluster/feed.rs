//! One partition, as the log that an engine follows. A position is an offset.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::runtime::Handle;

use super::claim::Claim;
use super::client::{self, Quiet};
use super::message::{self, Header};
use super::shard::Shard;
use super::topic::Topic;
use crate::health::Health;
use crate::log::{Entry, Position, Record, Source};
use crate::time::Timestamp;

const READ_BYTES: usize = 1 << 20;
const POLL: Duration = Duration::from_millis(200);
/// The component of `Health` that names what was acknowledged and cannot be read. It stays until the shard moves.
const LOSS: &str = "lost records";

pub struct Feed {
    topic: Arc<Topic>,
    shard: Shard,
    claim: Arc<Claim>,
    consumer: BaseConsumer<Quiet>,
    /// Where the consumer stands, unless a read has failed.
    next: Mutex<Option<Position>>,
    end: AtomicU64,
    consumed: AtomicU64,
    recent_record_bytes: AtomicU64,
    /// The parked messages that have been read, each with the position after it.
    parked: Mutex<Vec<(Position, String)>>,
    first_policy: String,
    health: Health,
    runtime: Handle,
}

impl Feed {
    /// `first_policy` holds for the spans that came before the partition had any owner.
    pub fn open(
        topic: Arc<Topic>,
        shard: Shard,
        claim: Arc<Claim>,
        first_policy: String,
        health: Health,
    ) -> Result<Self> {
        let settings = [
            // The library wants a name, though this consumer joins no group and stores no offset.
            ("group.id", topic.config.topic.as_str()),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "earliest"),
            ("check.crcs", "true"),
            ("queued.max.messages.kbytes", "16384"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        let consumer =
            client::settings(&topic.config, &settings).create_with_context(Quiet).map_err(client::refused_setting)?;
        Ok(Self {
            topic,
            shard,
            claim,
            consumer,
            next: Mutex::default(),
            end: AtomicU64::default(),
            consumed: AtomicU64::default(),
            recent_record_bytes: AtomicU64::default(),
            parked: Mutex::default(),
            first_policy,
            health,
            runtime: Handle::current(),
        })
    }

    /// Once this returns, the log's end lies past all that any node acknowledged before the call.
    pub async fn append(&self, entry: Entry) -> Result<()> {
        let consumed = self.consumed.load(Relaxed);
        let Position(end) = self.topic.append_to(self.shard, entry).await?;
        // Going on would pass over new spans, whose offsets the checkpoint has already seen.
        ensure!(
            end > consumed,
            "its partition ends at offset {end} and its checkpoint stands at {consumed}: the topic has lost records \
             or been made anew"
        );
        self.end.fetch_max(end, Relaxed);
        Ok(())
    }

    fn seek(&self, to: Position) -> Result<()> {
        let mut place = TopicPartitionList::new();
        place.add_partition_offset(&self.topic.config.topic, self.shard.partition(), Offset::Offset(to.0 as i64))?;
        Ok(self.consumer.assign(&place)?)
    }

    /// None if there is nothing to read in the message.
    fn entry(&self, message: Bytes, after: Position) -> Result<Option<Entry>> {
        let Some((Header::Parked(key), _)) = message::decode(&message)? else { return entry_in(&message) };
        let Some((parked, _)) = self.runtime.block_on(self.claim.persist(|| self.claim.bucket.read(&key)))? else {
            // A later owner may have read it and cleared it away.
            self.runtime.block_on(self.claim.verify())?;
            return Ok(None);
        };
        self.parked.lock().push((after, key));
        entry_in(&parked)
    }
}

fn entry_in(message: &Bytes) -> Result<Option<Entry>> {
    Ok(message::decode(message)?.and_then(|(header, request)| header.into_entry(request)))
}

impl Source for Feed {
    fn end(&self) -> Position {
        Position(self.end.load(Relaxed))
    }

    /// Waits out an outage of the broker: with no records, the engine would take itself to have caught up.
    fn read(&self, from: Position) -> Result<Vec<(Record, Position)>> {
        let mut next = self.next.lock();
        if next.take() != Some(from) {
            self.seek(from)?;
        }
        let (mut records, mut bytes, mut position) = (Vec::new(), 0, from);
        while bytes < READ_BYTES {
            self.claim.check()?;
            let message = match self.consumer.poll(if records.is_empty() { POLL } else { Duration::ZERO }) {
                Some(Ok(message)) => message,
                // The library tries again by itself.
                Some(Err(error)) => {
                    self.health.report("kafka", error);
                    continue;
                }
                None if records.is_empty() => continue,
                None => break,
            };
            let offset = message.offset() as u64;
            if offset > position.0 {
                let count = offset - position.0;
                self.health.report(LOSS, format!("Kafka deleted {count} records unread; raise the topic's retention"));
            }
            ensure!(offset >= position.0, "Kafka gave offset {offset} where {} was due", position.0);
            let at = Timestamp::from_millis(message.timestamp().to_millis().unwrap_or_default());
            if position == Position(0) {
                let opening = [Entry::Started, Entry::Configured(self.first_policy.clone())];
                records.extend(opening.map(|entry| (Record { at, entry }, position)));
            }
            position = Position(offset + 1);
            let entry = self.entry(Bytes::copy_from_slice(message.payload().unwrap_or_default()), position)?;
            let entry = entry.unwrap_or_else(|| {
                self.health.report(LOSS, format!("the record at offset {offset} is not ours, or its request is gone"));
                Entry::Tick
            });
            bytes += if let Entry::Spans { request, .. } = &entry { request.len() } else { 64 };
            records.push((Record { at, entry }, position));
        }
        self.health.clear("kafka");
        self.recent_record_bytes.store((bytes / records.len()) as u64, Relaxed);
        *next = Some(position);
        Ok(records)
    }

    fn bytes_between(&self, from: Position, to: Position) -> u64 {
        to.0.saturating_sub(from.0) * self.recent_record_bytes.load(Relaxed)
    }

    fn consumed(&self, up_to: Position) {
        self.consumed.store(up_to.0, Relaxed);
    }

    fn release(&self, position: Position) -> Result<()> {
        let done: Vec<_> = self.parked.lock().extract_if(.., |(after, _)| *after <= position).collect();
        self.runtime.block_on(self.claim.bucket.delete(done.into_iter().map(|(_, key)| key)));
        Ok(())
    }
}
