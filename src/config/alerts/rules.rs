//! The rules: the built-in ones with the user's changes, and the user's own.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::{LONGEST_PERIOD, Template, is_plain_name};
use crate::config::{Config, Period};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}

/// `[alerts.rules.<name>]` or `[queues.<name>.alerts.<name>]`, as written.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleKeys {
    pub sql: Option<String>,
    pub description: Option<String>,
    pub summary: Option<Template>,
    pub labels: Option<Vec<String>>,
    pub every: Option<Period>,

    pub enabled: Option<bool>,
    pub window: Option<Period>,
    pub threshold: Option<f64>,
    pub min_hits: Option<u64>,
    pub min_samples: Option<u64>,
    #[serde(rename = "for")]
    pub pending_for: Option<Period>,
    pub hold: Option<Period>,
    pub hold_without_data: Option<Period>,
    pub severity: Option<Severity>,
    pub repeat: Option<Period>,
}

impl RuleKeys {
    pub fn check(&self) -> anyhow::Result<()> {
        let periods = [self.every, self.window, self.pending_for, self.hold, self.hold_without_data, self.repeat];
        ensure!(periods.iter().flatten().all(|period| *period <= LONGEST_PERIOD), "a duration is over a year");
        ensure!(self.window != Some(Period::seconds(0)), "`window` must be longer than zero");
        ensure!(self.repeat != Some(Period::seconds(0)), "`repeat` must be longer than zero");
        ensure!(!self.threshold.is_some_and(f64::is_nan), "`threshold` must be a number");
        Ok(())
    }

    pub(super) fn check_for_queue(&self) -> anyhow::Result<()> {
        let Self { sql: None, description: None, summary: None, labels: None, every: None, .. } = self else {
            anyhow::bail!("`sql`, `description`, `summary`, `labels` and `every` belong in [alerts.rules]");
        };
        self.check()
    }
}

/// When a rule fires and resolves, for one queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub enabled: bool,
    pub window: Duration,
    /// The value must be above it. Without one, every row is an alert.
    pub threshold: Option<f64>,
    pub min_hits: u64,
    pub min_samples: u64,
    pub pending_for: Duration,
    pub hold: Duration,
    pub hold_without_data: Duration,
    pub severity: Severity,
    pub repeat: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            window: Duration::from_mins(5),
            threshold: None,
            min_hits: 0,
            min_samples: 0,
            pending_for: Duration::ZERO,
            hold: Duration::from_mins(5),
            hold_without_data: Duration::from_hours(1),
            severity: Severity::Warning,
            repeat: Duration::from_hours(4),
        }
    }
}

impl Settings {
    pub fn with(self, keys: &RuleKeys) -> Self {
        let period = |written: Option<Period>, default| written.map_or(default, |period| period.0);
        Self {
            enabled: keys.enabled.unwrap_or(self.enabled),
            window: period(keys.window, self.window),
            threshold: keys.threshold.or(self.threshold),
            min_hits: keys.min_hits.unwrap_or(self.min_hits),
            min_samples: keys.min_samples.unwrap_or(self.min_samples),
            pending_for: period(keys.pending_for, self.pending_for),
            hold: period(keys.hold, self.hold),
            hold_without_data: period(keys.hold_without_data, self.hold_without_data),
            severity: keys.severity.unwrap_or(self.severity),
            repeat: period(keys.repeat, self.repeat),
        }
    }

    /// A budget that nobody has set is an infinite threshold.
    pub fn can_fire(&self) -> bool {
        self.enabled && self.threshold != Some(f64::INFINITY)
    }
}

/// Where a rule's rows come from.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A file under `queries/`.
    Query(String),
    /// The user's SQL.
    Sql(String),
    /// This process's own problems. It takes no query, because it has to work when queries do not.
    Problems,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub source: Source,
    pub description: Option<String>,
    pub summary: Option<Template>,
    /// The columns that tell alerts apart. Without it, all text columns do.
    pub labels: Option<Vec<String>>,
    /// Slows its evaluation below `alerts.interval`.
    pub every: Option<Period>,
    /// The filter of the dashboard's job list that shows what it is about.
    pub job_filter: Option<(String, String)>,
    pub settings: Settings,
}

impl Rule {
    fn new(name: String, source: Source, job_filter: Option<(String, String)>) -> Self {
        let settings = Settings::default();
        Self { name, source, job_filter, description: None, summary: None, labels: None, every: None, settings }
    }

    fn apply(&mut self, keys: RuleKeys) {
        self.settings = self.settings.with(&keys);
        self.description = keys.description.or(self.description.take());
        self.summary = keys.summary.or(self.summary.take());
        self.labels = keys.labels.or(self.labels.take());
        self.every = keys.every.or(self.every);
    }

    pub fn is_builtin(&self) -> bool {
        !matches!(self.source, Source::Sql(_))
    }

    pub fn settings_for(&self, queue: Option<&str>, config: &Config) -> Settings {
        let keys = queue.and_then(|queue| config.queues.get(queue)?.alerts.get(&self.name));
        keys.map_or(self.settings, |keys| self.settings.with(keys))
    }

    /// The queue patterns that have settings of their own.
    pub fn tunings<'a>(&'a self, config: &'a Config) -> impl Iterator<Item = (&'a str, Settings)> {
        let queues = config.queues.iter();
        queues.filter_map(|(pattern, queue)| Some((pattern, self.settings.with(queue.alerts.get(&self.name)?))))
    }

    /// Each window that some queue can fire on, shortest first. None means that the rule is off.
    pub fn windows(&self, config: &Config) -> Vec<Duration> {
        let all = self.tunings(config).map(|(_, settings)| settings).chain([self.settings]);
        let mut windows: Vec<_> = all.filter(Settings::can_fire).map(|settings| settings.window).collect();
        windows.sort();
        windows.dedup();
        windows
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "BTreeMap<String, RuleKeys>")]
pub struct Rules(Vec<Rule>);

impl Rules {
    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Rule> {
        self.iter().find(|rule| rule.name == name)
    }

    pub fn named(&self, name: &str) -> anyhow::Result<&Rule> {
        self.get(name).ok_or_else(|| anyhow!("there is no rule {name}; the rules are {}", self.names()))
    }

    fn names(&self) -> String {
        self.iter().map(|rule| rule.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Changes a built-in rule, or adds one of the user's.
    pub fn set(&mut self, name: &str, mut keys: RuleKeys) -> anyhow::Result<()> {
        keys.check()?;
        if let Some(sql) = keys.sql.take() {
            ensure!(
                self.get(name).is_none(),
                "a built-in rule keeps its SQL: switch it off and give yours another name"
            );
            ensure!(is_plain_name(name), "a name is 1 to 64 letters, digits, _ and -");
            self.0.push(Rule::new(name.to_owned(), Source::Sql(sql), None));
        }
        let names = self.names();
        let rule = self.0.iter_mut().find(|rule| rule.name == name);
        rule.with_context(|| format!("it has no `sql`, and is none of {names}"))?.apply(keys);
        Ok(())
    }
}

impl Default for Rules {
    fn default() -> Self {
        #[derive(Deserialize)]
        struct Builtin {
            source: Source,
            job_filter: Option<(String, String)>,
            #[serde(flatten)]
            keys: RuleKeys,
        }
        static BUILTIN: LazyLock<Vec<Rule>> = LazyLock::new(|| {
            let all: BTreeMap<String, Builtin> =
                toml::from_str(include_str!("builtin.toml")).expect("the built-in rules are valid");
            let rule = |(name, builtin): (String, Builtin)| {
                let mut rule = Rule::new(name, builtin.source, builtin.job_filter);
                rule.labels = Some(["application", "environment", "queue"].map(String::from).into());
                rule.apply(builtin.keys);
                rule
            };
            all.into_iter().map(rule).collect()
        });
        Self(BUILTIN.clone())
    }
}

impl TryFrom<BTreeMap<String, RuleKeys>> for Rules {
    type Error = anyhow::Error;

    fn try_from(written: BTreeMap<String, RuleKeys>) -> anyhow::Result<Self> {
        let mut rules = Self::default();
        for (name, keys) in written {
            rules.set(&name, keys).map_err(|error| anyhow!("the rule {name}: {error}"))?;
        }
        Ok(rules)
    }
}
