//! Which rules are evaluated when.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use serde_json::json;

use super::Alerts;
use super::alert::Time;
use super::book::{Book, Evaluation};
use super::evaluate::evaluate;
use super::reading::readings;
use crate::config::Config;
use crate::config::alerts::{Rule, Source};
use crate::query::Row;
use crate::time::Timestamp;

/// A gap between two evaluations that is this much longer than planned means that the process was suspended.
const SUSPENDED_AFTER: Duration = Duration::from_mins(1);

/// The rules of one lane are evaluated one after another, and no lane waits for another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    /// Our own trouble, which may be that queries hang.
    Own,
    /// The built-in rules that run at every interval.
    Prompt,
    Periodic,
    Users,
}

impl Lane {
    pub const ALL: [Self; 4] = [Self::Prompt, Self::Periodic, Self::Users, Self::Own];

    fn of(rule: &Rule) -> Self {
        match (&rule.source, rule.every) {
            (Source::Problems, _) => Self::Own,
            (Source::Query(_), None) => Self::Prompt,
            (Source::Query(_), Some(_)) => Self::Periodic,
            (Source::Sql(_), _) => Self::Users,
        }
    }
}

impl Alerts {
    /// Evaluates the rules that are due at `now`, and fills the outbox. For a virtual clock.
    pub async fn evaluate(&self, now: Timestamp) {
        for lane in Lane::ALL {
            self.evaluate_lane(lane, now.into()).await;
        }
    }

    pub(super) async fn evaluate_forever(&self, lane: Lane) {
        let mut reloads = self.0.config.clone();
        loop {
            let next = tokio::time::Instant::now() + self.config().alerts.interval.0;
            self.evaluate_lane(lane, Utc::now()).await;
            tokio::select! {
                () = tokio::time::sleep_until(next) => {}
                Ok(()) = reloads.changed() => {}
            }
        }
    }

    pub(super) async fn evaluate_lane(&self, lane: Lane, now: Time) {
        let (config, is_deaf) = (self.config(), self.0.health.is_refusing_spans());
        let (due, downtime, mut problems) = self
            .with_book({
                let config = config.clone();
                move |book, _| {
                    if is_deaf {
                        book.downtime.deaf_until(now);
                    }
                    book.awake(now, config.alerts.interval.0 + SUSPENDED_AFTER);
                    (due_rules(lane, book, &config, now), book.downtime.clone(), book.problems(now).collect::<Vec<_>>())
                }
            })
            .await;
        // The lane for our own trouble also keeps the time, and sends the reminders.
        if due.is_empty() && lane != Lane::Own {
            return;
        }
        problems.extend(self.0.health.problems());

        let mut evaluations = Vec::new();
        for rule in due.iter().filter_map(|name| config.alerts.rules.get(name)) {
            let started = Instant::now();
            let readings = match rule.source {
                Source::Problems => readings(rule, &problems.iter().map(problem_row).collect::<Vec<_>>()),
                _ => evaluate(rule, &config, &self.0.queries, &downtime, now).await,
            };
            let readings = readings.map_err(|error| format!("{error:#}"));
            let evaluation = Evaluation { rule: rule.name.clone(), readings, took: started.elapsed() };
            self.0.meters.count_evaluation(&evaluation);
            evaluations.push(evaluation);
        }
        let live = self.0.config.clone();
        self.change(move |book| {
            // After a reload the readings are of other rules and windows, and the next round starts at once.
            if Arc::ptr_eq(&config, &live.borrow()) {
                book.record(evaluations, &config, now);
            }
        })
        .await;
        self.0.has_mail.notify_one();
    }
}

fn due_rules(lane: Lane, book: &Book, config: &Config, now: Time) -> Vec<String> {
    let is_due = |rule: &Rule| match (rule.every, book.checks.get(&rule.name)) {
        (Some(every), Some(last)) if last.error.is_none() && last.at <= now => {
            now + config.alerts.interval.0 / 2 >= last.at + every.0
        }
        _ => true,
    };
    let rules = config.alerts.rules.iter().filter(|rule| Lane::of(rule) == lane && !rule.windows(config).is_empty());
    rules.filter(|rule| is_due(rule)).map(|rule| rule.name.clone()).collect()
}

fn problem_row((component, problem): &(String, String)) -> Row {
    Row::from_iter([("component".to_owned(), json!(component)), ("problem".to_owned(), json!(problem))])
}
