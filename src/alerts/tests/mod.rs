//! The states, groups and outbox on a virtual clock, with rows in place of queries.

mod bodies;
mod config;
mod groups;
mod outbox;
mod reload;
mod states;
mod succession;

use std::time::Duration;

use serde_json::{Value, json};

use super::alert::{Alert, Time};
use super::book::{Book, Evaluation};
use super::groups::Message;
use super::reading::readings;
use crate::config::Config;

const RULE: &str = "[alerts.rules.Mine]\nsql = 'unused'\nthreshold = 10\nhold = '0s'\n";
const WEBHOOK: &str = "[[webhooks]]\nname = 'hook'\nurl = 'http://127.0.0.1:1/secret-path'\n";

fn at(seconds: u64) -> Time {
    Time::from_timestamp_secs(1_800_000_000).unwrap() + Duration::from_secs(seconds)
}

/// A row for each queue, above the threshold of [`RULE`].
fn breaches<'a>(queues: impl IntoIterator<Item = &'a str>) -> Value {
    queues.into_iter().map(|queue| json!({ "queue": queue, "value": 11 })).collect()
}

struct Bench {
    config: Config,
    book: Book,
    rule: &'static str,
}

impl Bench {
    fn new(config: &str) -> Self {
        let mut book = Book::default();
        book.awake(at(0), Duration::ZERO);
        Self { config: Config::parse(config).unwrap(), book, rule: "Mine" }
    }

    fn of_builtin(rule: &'static str, config: &str) -> Self {
        Self { rule, ..Self::new(config) }
    }

    /// The alerts that fire or resolve when the rule's query gives `rows`.
    fn see(&mut self, seconds: u64, rows: Value) -> Vec<Alert> {
        let rows: Vec<_> = serde_json::from_value(rows).unwrap();
        let readings = readings(self.config.alerts.rules.get(self.rule).unwrap(), &rows);
        let before = self.book.history.len();
        let readings = readings.map_err(|error| error.to_string());
        let evaluation = Evaluation { rule: self.rule.to_owned(), readings, took: Duration::ZERO };
        self.book.record(vec![evaluation], &self.config, at(seconds));
        self.book.history.values().skip(before).cloned().collect()
    }

    /// Empties the outbox, and gives each message with its webhook.
    fn mail(&mut self) -> Vec<(String, Message)> {
        let waiting = std::mem::take(&mut self.book.outbox.waiting);
        waiting.values().map(|envelope| (envelope.webhook.clone(), envelope.message.clone())).collect()
    }

    /// The titles of the messages that follow from `rows`.
    fn titles(&mut self, seconds: u64, rows: Value) -> Vec<String> {
        self.see(seconds, rows);
        self.mail().iter().map(|(_, message)| message.title()).collect()
    }
}
