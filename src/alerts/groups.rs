//! Who is told what, and when. Each webhook's alerts are gathered in groups, and a message is about one group.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::alert::{Alert, Fingerprint, Labels, Phase, Time};
use super::states::Active;
use crate::config::Config;
use crate::config::alerts::{Format, WebhookConfig};

/// So many changes in a row are sent at once. Later ones are gathered for the webhook's `group_interval`.
const PROMPT_MESSAGES: u32 = 3;
/// Alertmanager keeps alerts in memory only, and expects to be told again.
const PUSH_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub group: Labels,
    /// Nothing has changed since the message before.
    pub is_reminder: bool,
    /// The latest change first. Never empty.
    pub alerts: Vec<Alert>,
    pub created_at: Time,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Group {
    labels: Labels,
    /// They stay until they resolve, whatever becomes of routes and silences, so that every firing gets its end.
    firing: BTreeSet<Fingerprint>,
    resolved: Vec<Alert>,
    has_news: bool,
    last_message: Time,
    last_news: Time,
    /// The messages with news since the group was last calm.
    streak: u32,
}

/// What one webhook has been told, and has yet to be.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Groups(BTreeMap<Fingerprint, Group>);

impl Groups {
    /// Returns the messages that are due. `events` are the alerts that have just fired or resolved.
    pub fn messages(
        &mut self,
        webhook: &WebhookConfig,
        active: &Active,
        events: &[Alert],
        config: &Config,
        now: Time,
    ) -> Vec<Message> {
        for alert in events.iter().filter(|alert| alert.state == Phase::Resolved) {
            if let Some(group) = self.0.values_mut().find(|group| group.firing.contains(&alert.fingerprint)) {
                group.firing.remove(&alert.fingerprint);
                group.resolved.push(alert.clone());
                group.has_news = true;
            }
        }
        let known: BTreeSet<_> = self.0.values().flat_map(|group| group.firing.iter().cloned()).collect();
        for alert in active.0.values() {
            let is_due = matches!(alert.state, Phase::Firing | Phase::NoData) && !alert.silenced;
            let is_new = !known.contains(&alert.fingerprint);
            if is_due && is_new && webhook.route.takes(&alert.rule, alert.queue(), alert.severity) {
                self.admit(alert, &webhook.group_by);
            }
        }
        let messages = self.0.values_mut().filter_map(|group| group.message(webhook, active, config, now)).collect();
        self.0.retain(|_, group| group.has_news || !group.firing.is_empty() || !group.is_calm(webhook, now));
        messages
    }

    fn admit(&mut self, alert: &Alert, group_by: &[String]) {
        let mut labels = alert.labels.clone();
        labels.retain(|name, _| group_by.contains(name));
        let group = self.0.entry(Fingerprint::of("", &labels)).or_insert_with(|| Group { labels, ..Group::default() });
        group.resolved.retain(|resolved| resolved.fingerprint != alert.fingerprint);
        group.firing.insert(alert.fingerprint.clone());
        group.has_news = true;
    }
}

impl Group {
    fn is_calm(&self, webhook: &WebhookConfig, now: Time) -> bool {
        now >= self.last_news + 2 * webhook.group_interval
    }

    fn message(&mut self, webhook: &WebhookConfig, active: &Active, config: &Config, now: Time) -> Option<Message> {
        if self.is_calm(webhook, now) {
            self.streak = 0;
        }
        let firing = self.firing.iter().filter_map(|fingerprint| active.0.get(fingerprint));
        let is_due = if self.has_news {
            self.streak < PROMPT_MESSAGES || now >= self.last_news + webhook.group_interval
        } else {
            let soonest = firing.clone().filter_map(|alert| repeat(alert, webhook, config)).min();
            soonest.is_some_and(|repeat| now >= self.last_message + repeat)
        };
        if !is_due {
            return None;
        }
        let mut alerts: Vec<_> = firing.cloned().chain(self.resolved.drain(..)).collect();
        alerts.sort_by_key(|alert| std::cmp::Reverse(alert.ended_at.unwrap_or(alert.started_at)));
        let is_reminder = !std::mem::take(&mut self.has_news);
        if !is_reminder {
            (self.last_news, self.streak) = (now, self.streak + 1);
        }
        self.last_message = now;
        Some(Message { group: self.labels.clone(), is_reminder, alerts, created_at: now })
    }
}

fn repeat(alert: &Alert, webhook: &WebhookConfig, config: &Config) -> Option<Duration> {
    if matches!(webhook.format, Format::AlertmanagerApi) {
        return Some(PUSH_INTERVAL);
    }
    let rule = config.alerts.rules.get(&alert.rule)?;
    (!alert.silenced && alert.state != Phase::Recovering).then(|| rule.settings_for(alert.queue(), config).repeat)
}
