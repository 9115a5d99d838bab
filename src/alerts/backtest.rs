//! A rule run over stored history, with the same SQL and the same states as live.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::alert::{Alert, Phase, Time};
use super::downtime::Downtime;
use super::evaluate::evaluate;
use super::states::Active;
use crate::config::alerts::{LONGEST_PERIOD, RuleKeys, spell_duration};
use crate::config::{Config, Period};
use crate::query::Queries;
use crate::time::Timestamp;

const USUAL_STEPS: u32 = 300;
const MOST_STEPS: u32 = 2500;
const MOST_ALERTS: usize = 10_000;

/// The settings replace the rule's own. A queue's own still come on top.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BacktestRequest {
    pub rule: String,
    pub last: Option<Period>,
    pub to: Option<Time>,
    pub step: Option<Period>,
    /// For a rule that is not in the config yet.
    pub sql: Option<String>,
    pub window: Option<Period>,
    pub threshold: Option<f64>,
    pub min_hits: Option<u64>,
    pub min_samples: Option<u64>,
    #[serde(rename = "for")]
    pub pending_for: Option<Period>,
    pub hold: Option<Period>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Backtest {
    pub rule: String,
    pub from: Time,
    pub to: Time,
    pub step: String,
    pub evaluations: u32,
    /// One for each time that it would have fired, in order of start, with the report that it would have sent then.
    pub alerts: Vec<Alert>,
}

pub async fn backtest(
    request: BacktestRequest,
    config: &Config,
    queries: &Queries,
    downtime: &Downtime,
    now: Time,
) -> Result<Backtest> {
    let BacktestRequest { rule, last, to, step, sql, window, threshold, min_hits, min_samples, pending_for, hold } =
        request;
    let mut rules = config.alerts.rules.clone();
    if sql.is_none() {
        rules.named(&rule)?;
    }
    let keys = RuleKeys { sql, window, threshold, min_hits, min_samples, pending_for, hold, ..RuleKeys::default() };
    rules.set(&rule, RuleKeys { enabled: Some(true), ..keys })?;
    let rule = rules.named(&rule)?;
    let Some(&shortest_window) = rule.windows(config).first() else {
        anyhow::bail!("{} has no threshold yet: give one", rule.name);
    };

    let span = last.unwrap_or(Period::seconds(86_400));
    ensure!(span.max(step.unwrap_or(span)) <= LONGEST_PERIOD, "a backtest reaches back a year at most");
    let live_step = rule.every.unwrap_or(config.alerts.interval).max(config.alerts.interval).0;
    let usual_step = Duration::from_secs((span.0 / USUAL_STEPS).as_secs()).min(shortest_window).max(live_step);
    let step = step.map_or(usual_step, |step| step.0);
    ensure!(
        !step.is_zero() && step * MOST_STEPS >= span.0,
        "that takes more than {MOST_STEPS} evaluations: give a shorter time, or a longer step than {}",
        spell_duration(step)
    );

    // Through a timestamp, which is bounded.
    let to = Time::from(Timestamp::from(to.unwrap_or(now).min(now)));
    let steps = span.0.div_duration_f64(step) as u32;
    let (mut active, mut alerts) = (Active::default(), Vec::<Alert>::new());
    let mut evaluations = 0;
    for time in (0..=steps).rev().map(|before| to - step * before).filter(|time| !downtime.covers(*time)) {
        let readings = evaluate(rule, config, queries, downtime, time).await?;
        evaluations += 1;
        for event in active.observe(rule, &readings, config, time, downtime.up_for(time)) {
            match alerts.iter_mut().rfind(|alert| alert.fingerprint == event.fingerprint) {
                Some(fired) if event.state == Phase::Resolved => {
                    *fired = Alert { report: std::mem::take(&mut fired.report), ..event };
                }
                _ => alerts.push(event),
            }
        }
        ensure!(alerts.len() <= MOST_ALERTS, "it would have fired more than {MOST_ALERTS} times");
    }
    Ok(Backtest { rule: rule.name.clone(), from: to - span.0, to, step: spell_duration(step), evaluations, alerts })
}
