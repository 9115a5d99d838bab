//! `[alerts]`, `[queues.<name>.alerts]` and `[[webhooks]]`.

mod rules;
mod template;
mod webhooks;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use serde::Deserialize;
use url::Url;

pub use rules::{Rule, RuleKeys, Rules, Settings, Severity, Source};
pub use template::{Template, spell_duration};
pub use webhooks::{Format, Route, WebhookConfig};

use super::{Config, Period};

/// Keeps all arithmetic on times far from overflow.
pub const LONGEST_PERIOD: Period = Period::seconds(366 * 86_400);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertsConfig {
    /// How often rules are evaluated.
    pub interval: Period,
    /// The dashboard's address as people reach it, for links.
    pub external_url: Option<Url>,
    pub rules: Rules,
}

impl Default for AlertsConfig {
    fn default() -> Self {
        Self { interval: Period::seconds(10), external_url: None, rules: Rules::default() }
    }
}

/// A queue's own settings, by rule.
pub type QueueAlerts = BTreeMap<String, RuleKeys>;

fn is_plain_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// Checks what spans the three sections.
pub fn check(config: &Config) -> anyhow::Result<()> {
    let AlertsConfig { interval, external_url, rules } = &config.alerts;
    ensure!((100.0..=3_600_000.0).contains(&interval.millis()), "alerts.interval must be from 100ms to 1h");
    ensure!(
        external_url.as_ref().is_none_or(|url| matches!(url.scheme(), "http" | "https") && url.as_str().len() <= 200),
        "alerts.external_url must start with http:// or https://, and be at most 200 characters long"
    );
    for (queue, settings) in config.queues.iter() {
        for (rule, keys) in &settings.alerts {
            if let Err(error) = rules.named(rule).and_then(|_| keys.check_for_queue()) {
                bail!("[queues.{queue}.alerts.{rule}]: {error}");
            }
        }
        if let Some((job, _)) = settings.jobs.iter().find(|(_, job)| !job.alerts.is_empty()) {
            bail!("[queues.{queue}.jobs.{job}.alerts]: alerts are tuned per queue, in [queues.{queue}.alerts]");
        }
    }
    let mut names = BTreeSet::new();
    for webhook in &config.webhooks {
        ensure!(names.insert(&webhook.name), "two webhooks are both called {}: give each a `name`", webhook.name);
        if let Some(unknown) = webhook.route.rules.iter().find(|glob| !rules.iter().any(|r| glob.matches(&r.name))) {
            bail!("webhook {}: `rules` has \"{unknown}\", which matches no rule", webhook.name);
        }
    }
    Ok(())
}
