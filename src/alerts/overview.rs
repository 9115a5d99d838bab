//! How the rules and the webhooks are doing, for the dashboard and the CLI.

use serde::{Deserialize, Serialize};

use super::Alerts;
use super::alert::Time;
use super::book::Book;
use super::evaluate::sql_of;
use super::outbox::Delivery;
use crate::config::Config;
use crate::config::alerts::{Rule, Severity, Source, spell_duration};
use crate::query::named;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleState {
    Off,
    /// It has not been evaluated since the start.
    Waiting,
    Error,
    Firing,
    Pending,
    NoData,
    Ok,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RuleOverview {
    pub name: String,
    pub description: String,
    pub builtin: bool,
    pub state: RuleState,
    pub error: Option<String>,
    pub firing: usize,
    pub pending: usize,
    pub evaluated_at: Option<Time>,
    pub took_ms: Option<f64>,
    pub severity: Severity,
    pub window: String,
    #[serde(rename = "for")]
    pub pending_for: String,
    pub hold: String,
    pub repeat: String,
    pub threshold: Option<f64>,
    pub min_hits: u64,
    pub min_samples: u64,
    pub tuned_queues: Vec<String>,
    pub sql: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Deliveries {
    pub webhooks: Vec<WebhookOverview>,
    pub deliveries: Vec<Delivery>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WebhookOverview {
    pub name: String,
    pub format: String,
    pub waiting: usize,
    pub problem: Option<String>,
}

impl Alerts {
    pub async fn rules(&self) -> Vec<RuleOverview> {
        let config = self.config();
        self.read(move |book| config.alerts.rules.iter().map(|rule| overview(rule, book, &config)).collect()).await
    }

    pub async fn deliveries(&self) -> Deliveries {
        let config = self.config();
        self.read(move |Book { outbox, .. }| {
            let webhooks = config.webhooks.iter().map(|webhook| WebhookOverview {
                name: webhook.name.clone(),
                format: webhook.format.name().to_owned(),
                waiting: outbox.waiting_for(&webhook.name).count(),
                problem: outbox.error(&webhook.name).map(str::to_owned),
            });
            Deliveries { webhooks: webhooks.collect(), deliveries: outbox.deliveries() }
        })
        .await
    }
}

fn overview(rule: &Rule, book: &Book, config: &Config) -> RuleOverview {
    let alerts = book.active.0.values().filter(|alert| alert.rule == rule.name);
    let firing = alerts.clone().filter(|alert| alert.is_firing()).count();
    let pending = alerts.count() - firing;
    let check = book.checks.get(&rule.name);
    let state = match check {
        _ if rule.windows(config).is_empty() => RuleState::Off,
        Some(check) if check.error.is_some() => RuleState::Error,
        _ if firing > 0 => RuleState::Firing,
        _ if pending > 0 => RuleState::Pending,
        Some(check) if check.has_data => RuleState::Ok,
        Some(_) => RuleState::NoData,
        None => RuleState::Waiting,
    };
    let header = match &rule.source {
        Source::Query(name) => named::get(name).map(|query| query.description.clone()),
        _ => None,
    };
    let settings = rule.settings;
    RuleOverview {
        name: rule.name.clone(),
        description: rule.description.clone().or(header).unwrap_or_default(),
        builtin: rule.is_builtin(),
        state,
        error: check.and_then(|check| check.error.clone()),
        firing,
        pending,
        evaluated_at: check.map(|check| check.at),
        took_ms: check.map(|check| check.took.as_secs_f64() * 1e3),
        severity: settings.severity,
        window: spell_duration(settings.window),
        pending_for: spell_duration(settings.pending_for),
        hold: spell_duration(settings.hold),
        repeat: spell_duration(settings.repeat),
        threshold: settings.threshold.filter(|threshold| threshold.is_finite()),
        min_hits: settings.min_hits,
        min_samples: settings.min_samples,
        tuned_queues: rule.tunings(config).map(|(pattern, _)| pattern.to_owned()).collect(),
        sql: sql_of(rule).map(str::to_owned),
    }
}
