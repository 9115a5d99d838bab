//! All that the alerts remember, and the steps that change it. No I/O and no clock.

use std::collections::BTreeMap;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::alert::{Alert, Ending, Time};
use super::downtime::Downtime;
use super::groups::Groups;
use super::outbox::Outbox;
use super::reading::{Reading, has_data};
use super::silences::Silences;
use super::states::Active;
use crate::config::Config;
use crate::tables::{AlertRow, AlertsBuilder};

const REMEMBERED_EVENTS: usize = 20_000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Book {
    pub active: Active,
    pub silences: Silences,
    pub outbox: Outbox,
    pub downtime: Downtime,
    /// By webhook.
    groups: BTreeMap<String, Groups>,
    /// Firings and resolutions, by a number that only grows. They are stored apart from the rest.
    #[serde(skip)]
    pub history: BTreeMap<u64, Alert>,
    /// By rule.
    #[serde(skip)]
    pub checks: BTreeMap<String, Check>,
}

/// What an evaluation of a rule gave.
pub struct Evaluation {
    pub rule: String,
    pub readings: Result<Vec<Reading>, String>,
    pub took: Duration,
}

/// How a rule's last evaluation went.
#[derive(Debug)]
pub struct Check {
    pub at: Time,
    pub took: Duration,
    pub error: Option<String>,
    pub has_data: bool,
}

impl Book {
    /// Notes that the service is up. A longer time than `tolerance` since the last call was downtime.
    pub fn awake(&mut self, now: Time, tolerance: Duration) {
        if let Some(downtime) = self.downtime.awake(now, tolerance) {
            self.active.skip(downtime);
        }
    }

    /// Moves the alerts of the rules that were evaluated at `now`, and puts all messages that are due in the outbox.
    pub fn record(&mut self, evaluations: Vec<Evaluation>, config: &Config, now: Time) {
        let mut events = self.active.end_unruled(config, now);
        for Evaluation { rule, readings, took } in evaluations {
            let Some(rule) = config.alerts.rules.get(&rule) else { continue };
            let mut check = Check { at: now, took, error: None, has_data: false };
            match readings {
                Ok(readings) => {
                    let up_for = self.downtime.up_for(now);
                    check.has_data = has_data(&readings, rule, config);
                    events.extend(self.active.observe(rule, &readings, config, now, up_for));
                }
                // Its alerts stay as they are.
                Err(error) => {
                    if self.checks.get(&rule.name).is_none_or(|last| last.error.is_none()) {
                        tracing::error!("the rule {} fails: {error}", rule.name);
                    }
                    check.error = Some(error);
                }
            }
            self.checks.insert(rule.name.clone(), check);
        }
        self.checks
            .retain(|rule, _| config.alerts.rules.get(rule).is_some_and(|rule| !rule.windows(config).is_empty()));

        self.mark_silenced(now);
        for event in &mut events {
            event.silenced = self.silences.cover(&event.labels);
        }
        self.notify(&events, config, now);
        events.into_iter().for_each(|event| self.remember(event));
    }

    pub fn mark_silenced(&mut self, now: Time) {
        self.silences.expire(now);
        for alert in self.active.0.values_mut() {
            alert.silenced = self.silences.cover(&alert.labels);
        }
    }

    fn notify(&mut self, events: &[Alert], config: &Config, now: Time) {
        let is_configured = |name: &str| config.webhooks.iter().any(|webhook| webhook.name == name);
        self.groups.retain(|name, _| is_configured(name));
        self.outbox.expire(is_configured, now);
        for webhook in &config.webhooks {
            let groups = self.groups.entry(webhook.name.clone()).or_default();
            for message in groups.messages(webhook, &self.active, events, config, now) {
                self.outbox.push(&webhook.name, message);
            }
        }
    }

    fn remember(&mut self, event: Alert) {
        tracing::info!(subject = ?event.subject(), "{} {}: {}", event.rule, event.status(), event.report.summary);
        let number = self.history.last_key_value().map_or(0, |(last, _)| last + 1);
        self.history.insert(number, event);
        if self.history.len() > REMEMBERED_EVENTS {
            self.history.pop_first();
        }
    }

    /// The trouble of the alerts themselves, by component.
    pub fn problems(&self, now: Time) -> impl Iterator<Item = (String, String)> {
        // A query's error may quote a span's attribute, so it stays out of messages.
        let rules = self.checks.iter().filter(|(_, check)| check.error.is_some()).map(|(rule, _)| {
            (format!("rule {rule}"), "Its query fails; `queuelens alerts rules` shows the error.".to_owned())
        });
        rules.chain(self.outbox.problems(now).map(|(webhook, problem)| (format!("webhook {webhook}"), problem)))
    }

    /// The `alerts` table.
    pub fn history_table(&self) -> RecordBatch {
        let mut table = AlertsBuilder::default();
        for event in self.history.values() {
            table.push(&AlertRow {
                time: event.since.into(),
                status: event.status(),
                rule: &event.rule,
                queue: event.queue(),
                severity: event.severity.as_str(),
                summary: &event.report.summary,
                value: event.report.value,
                started_at: event.started_at.into(),
                ended_at: event.ended_at.map(Into::into),
                ending: event.ending.map(Ending::as_str),
                silenced: event.silenced,
                fingerprint: &event.fingerprint.0,
                labels: &serde_json::json!(event.labels).to_string(),
            });
        }
        table.finish()
    }
}
