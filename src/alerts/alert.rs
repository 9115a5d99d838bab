//! One alert, as it is stored, sent and shown.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::config::alerts::Severity;

pub type Time = DateTime<Utc>;
pub type Labels = BTreeMap<String, String>;

pub fn to_the_second(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// As Prometheus and Alertmanager have it.
pub fn is_label_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Tells an alert from all others, and stays the same each time it fires.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint(pub String);

impl Fingerprint {
    pub fn of(rule: &str, labels: &Labels) -> Self {
        Self(format!("{:016x}", xxh3_64(serde_json::json!([rule, labels]).to_string().as_bytes())))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Its condition has not yet held for the rule's `for`.
    Pending,
    Firing,
    /// Still firing: its condition has not yet been false for the rule's `hold`.
    Recovering,
    /// Still firing: there is too little data to tell.
    NoData,
    Resolved,
}

/// Why an alert resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Recovered,
    NoData,
    RuleRemoved,
}

impl Ending {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Recovered => "recovered",
            Self::NoData => "no_data",
            Self::RuleRemoved => "rule_removed",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub fingerprint: Fingerprint,
    pub rule: String,
    /// With `alertname` and `severity`.
    pub labels: Labels,
    pub severity: Severity,
    pub state: Phase,
    /// When it entered that state.
    pub since: Time,
    /// When it fired; until then, when it became pending.
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub ending: Option<Ending>,
    /// From the last evaluation at which its condition held.
    pub report: Report,
    pub silenced: bool,
    /// A path on the dashboard.
    pub link: String,
}

impl Alert {
    pub fn pending(rule: &str, mut labels: Labels, severity: Severity, now: Time) -> Self {
        let fingerprint = Fingerprint::of(rule, &labels);
        labels.insert("alertname".to_owned(), rule.to_owned());
        labels.insert("severity".to_owned(), severity.as_str().to_owned());
        Self {
            fingerprint,
            rule: rule.to_owned(),
            labels,
            severity,
            state: Phase::Pending,
            since: now,
            started_at: now,
            ended_at: None,
            ending: None,
            report: Report::default(),
            silenced: false,
            link: "/alerts".to_owned(),
        }
    }

    pub fn queue(&self) -> Option<&str> {
        self.labels.get("queue").map(String::as_str)
    }

    pub fn is_firing(&self) -> bool {
        !matches!(self.state, Phase::Pending | Phase::Resolved)
    }

    pub fn status(&self) -> &'static str {
        if self.state == Phase::Resolved { "resolved" } else { "firing" }
    }

    /// What it is about, such as `queue ai, environment staging`.
    pub fn subject(&self) -> String {
        let is_plain = |name: &str, value: &str| {
            matches!((name, value), ("alertname" | "severity" | "queue", _) | ("application", "default"))
        };
        let others = self.labels.iter().filter(|(name, value)| !is_plain(name, value));
        let labels = self.labels.get_key_value("queue").into_iter().chain(others);
        labels.map(|(name, value)| format!("{name} {value}")).collect::<Vec<_>>().join(", ")
    }
}

/// What an alert says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// One sentence with its figures.
    pub summary: String,
    pub value: Option<f64>,
    pub figures: BTreeMap<String, serde_json::Number>,
    /// By column, such as `job_name`, the values that weigh most.
    pub top: BTreeMap<String, Vec<Contributor>>,
    pub examples: Vec<Example>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contributor {
    pub name: String,
    pub hits: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Example {
    pub job_id: String,
    pub job_key: String,
}
