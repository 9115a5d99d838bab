//! The messages that wait for their webhooks, and when each is tried next. Each webhook gets its own in order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::alert::Time;
use super::groups::Message;

const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);
const LONGEST_WAIT: Duration = Duration::from_hours(72);
const MOST_WAITING: usize = 2000;
/// A message that is refused for what it holds would block the ones behind it for days.
const TRIES_WHEN_REFUSED: u32 = 5;
/// A webhook is in trouble once it has failed for this long, and for this long after it lost a message.
const TROUBLE_AFTER: Duration = Duration::from_mins(5);
const REMEMBERED_DELIVERIES: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// The same on every try.
    pub id: String,
    pub webhook: String,
    pub message: Message,
}

impl Envelope {
    pub fn new(webhook: &str, message: Message) -> Self {
        Self { id: format!("msg_{:032x}", rand::random::<u128>()), webhook: webhook.to_owned(), message }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// It holds no secret.
    pub error: String,
    /// The fault lies with this message, and the next may pass.
    pub is_refusal: bool,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryState {
    Waiting,
    Delivered,
    Dropped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub id: String,
    pub webhook: String,
    pub title: String,
    pub created_at: Time,
    pub state: DeliveryState,
    pub tries: u32,
    pub error: Option<String>,
    pub next_try_at: Option<Time>,
    pub finished_at: Option<Time>,
}

/// How a webhook fares with its first message.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Line {
    tries: u32,
    refusals: u32,
    last_try: Time,
    next_try: Time,
    /// Since when it fails, and the latest error.
    failing: Option<(Time, String)>,
    /// When it last lost a message, and why.
    loss: Option<(Time, String)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outbox {
    /// By a number that only grows. They are stored apart from the rest.
    #[serde(skip)]
    pub waiting: BTreeMap<u64, Arc<Envelope>>,
    last_number: u64,
    lines: BTreeMap<String, Line>,
    /// Newest first.
    finished: VecDeque<Delivery>,
}

impl Outbox {
    pub fn waiting_for<'a>(&'a self, webhook: &'a str) -> impl Iterator<Item = (u64, &'a Arc<Envelope>)> {
        self.waiting.iter().filter(move |(_, envelope)| envelope.webhook == webhook).map(|(n, envelope)| (*n, envelope))
    }

    pub fn push(&mut self, webhook: &str, message: Message) {
        if message.is_reminder && self.waiting_for(webhook).any(|(_, other)| other.message.group == message.group) {
            return;
        }
        let oldest = self.waiting_for(webhook).next().map(|(number, _)| number);
        if let Some(oldest) = oldest.filter(|_| self.waiting_for(webhook).count() >= MOST_WAITING) {
            self.finish(oldest, Some(format!("{MOST_WAITING} newer messages were waiting")), message.created_at);
        }
        self.last_number += 1;
        self.waiting.insert(self.last_number, Arc::new(Envelope::new(webhook, message)));
    }

    pub fn due(&self, webhook: &str, now: Time) -> Option<(u64, Arc<Envelope>)> {
        let (number, envelope) = self.waiting_for(webhook).next()?;
        // A clock that was set back must not prolong the wait.
        self.lines
            .get(webhook)
            .is_none_or(|line| !(line.last_try..line.next_try).contains(&now))
            .then(|| (number, envelope.clone()))
    }

    /// `pause` is the least time that the receiver wants between two messages.
    pub fn delivered(&mut self, number: u64, pause: Duration, now: Time) {
        if let Some(line) = self.note_try(number, now) {
            (line.next_try, line.failing) = (now + pause, None);
            self.finish(number, None, now);
        }
    }

    /// `jitter` is from 0 to 1.
    pub fn failed(&mut self, number: u64, failure: Failure, jitter: f64, now: Time) {
        let Some(line) = self.note_try(number, now) else { return };
        let backoff =
            Duration::from_secs(1 << (line.tries - 1).min(16)).min(LONGEST_BACKOFF).mul_f64(0.5 + jitter / 2.0);
        line.next_try = now + backoff.max(failure.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
        line.refusals += u32::from(failure.is_refusal);
        line.failing = Some((line.failing.as_ref().map_or(now, |(since, _)| *since), failure.error.clone()));
        if line.refusals >= TRIES_WHEN_REFUSED {
            self.finish(number, Some(failure.error), now);
        }
    }

    /// After a restart or a reload, whatever was wrong may have been put right.
    pub fn retry_now(&mut self) {
        self.lines.values_mut().for_each(|line| line.next_try = Time::default());
    }

    /// Gives up the messages that are too old, or whose webhook is gone.
    pub fn expire(&mut self, is_configured: impl Fn(&str) -> bool, now: Time) {
        let reason = |envelope: &Envelope| {
            if !is_configured(&envelope.webhook) {
                return Some("its webhook was removed from the config");
            }
            let has_failed = self.lines.get(&envelope.webhook).is_some_and(|line| line.tries > 0);
            (has_failed && now > envelope.message.created_at + LONGEST_WAIT).then_some("it waited for three days")
        };
        let expired: Vec<_> = self.waiting.iter().filter_map(|(n, envelope)| Some((*n, reason(envelope)?))).collect();
        for (number, reason) in expired {
            self.finish(number, Some(reason.to_owned()), now);
        }
        self.lines.retain(|webhook, _| is_configured(webhook));
    }

    fn note_try(&mut self, number: u64, now: Time) -> Option<&mut Line> {
        let line = self.lines.entry(self.waiting.get(&number)?.webhook.clone()).or_default();
        (line.tries, line.last_try) = (line.tries + 1, now);
        Some(line)
    }

    fn finish(&mut self, number: u64, error: Option<String>, now: Time) {
        let Some(envelope) = self.waiting.remove(&number) else { return };
        let line = self.lines.entry(envelope.webhook.clone()).or_default();
        let tries = std::mem::take(&mut line.tries);
        line.refusals = 0;
        if let Some(error) = &error {
            tracing::error!("webhook {}: gave up {}: {error}", envelope.webhook, envelope.id);
            line.loss = Some((now, error.clone()));
        }
        let state = if error.is_some() { DeliveryState::Dropped } else { DeliveryState::Delivered };
        self.finished.push_front(Delivery { state, tries, error, finished_at: Some(now), ..waiting(&envelope) });
        self.finished.truncate(REMEMBERED_DELIVERIES);
    }

    /// Its latest error, unless a message has reached it since.
    pub fn error(&self, webhook: &str) -> Option<&str> {
        self.lines.get(webhook)?.failing.as_ref().map(|(_, error)| error.as_str())
    }

    /// Each webhook that is in trouble, with a sentence on that.
    pub fn problems(&self, now: Time) -> impl Iterator<Item = (&str, String)> {
        self.lines.iter().filter_map(move |(webhook, line)| {
            let problem = match (&line.failing, &line.loss) {
                (Some((since, error)), _) if now >= *since + TROUBLE_AFTER => format!("Its messages fail: {error}."),
                (_, Some((at, error))) if now < *at + TROUBLE_AFTER => format!("A message was given up: {error}."),
                _ => return None,
            };
            Some((webhook.as_str(), problem))
        })
    }

    /// The oldest that wait for each webhook, then the latest that are done.
    pub fn deliveries(&self) -> Vec<Delivery> {
        let mut places = BTreeMap::<&str, usize>::new();
        let mut all = Vec::new();
        for envelope in self.waiting.values() {
            let place = places.entry(&envelope.webhook).or_default();
            *place += 1;
            match self.lines.get(&envelope.webhook).filter(|line| *place == 1 && line.tries > 0) {
                Some(line) => all.push(Delivery {
                    tries: line.tries,
                    error: self.error(&envelope.webhook).map(str::to_owned),
                    next_try_at: Some(line.next_try),
                    ..waiting(envelope)
                }),
                None if *place <= REMEMBERED_DELIVERIES => all.push(waiting(envelope)),
                None => {}
            }
        }
        all.extend(self.finished.iter().cloned());
        all
    }
}

fn waiting(envelope: &Envelope) -> Delivery {
    Delivery {
        id: envelope.id.clone(),
        webhook: envelope.webhook.clone(),
        title: envelope.message.title(),
        created_at: envelope.message.created_at,
        state: DeliveryState::Waiting,
        tries: 0,
        error: None,
        next_try_at: None,
        finished_at: None,
    }
}
