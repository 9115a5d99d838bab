//! Runs a rule's query: once for all queues, and once more for each other window that some queue sets.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::alert::Time;
use super::downtime::Downtime;
use super::reading::{Reading, readings};
use crate::config::Config;
use crate::config::alerts::{Rule, Source};
use crate::query::{Literals, Params, Queries, named};

/// More than this from one rule is a label such as a job's id, and nobody can act on that.
const MOST_READINGS: usize = 10_000;

pub fn sql_of(rule: &Rule) -> Option<&str> {
    match &rule.source {
        Source::Query(name) => named::get(name).map(|query| query.sql.as_str()),
        Source::Sql(sql) => Some(sql),
        Source::Problems => None,
    }
}

pub async fn evaluate(
    rule: &Rule,
    config: &Config,
    queries: &Queries,
    downtime: &Downtime,
    now: Time,
) -> Result<Vec<Reading>> {
    let sql = sql_of(rule).with_context(|| format!("{} reads no table, so it has no past", rule.name))?;
    let mut all = Vec::new();
    for window in rule.windows(config) {
        let params = params(downtime.window_start(now, window), now, window);
        let rows = queries.at(now.into()).rows(sql, &params).await?;
        for reading in readings(rule, &rows)? {
            let settings = rule.settings_for(reading.queue(), config);
            if settings.can_fire() && settings.window == window {
                reading.check(&settings)?;
                all.push(reading);
            }
        }
    }
    ensure!(all.len() <= MOST_READINGS, "it gives {} sets of labels, and the most is {MOST_READINGS}", all.len());
    Ok(all)
}

/// Plans the SQL of the user's own rules without running it.
pub async fn check_queries(config: &Config, queries: &Queries) -> Result<()> {
    for rule in config.alerts.rules.iter() {
        let Source::Sql(sql) = &rule.source else { continue };
        let literals = Literals::named(&params(Time::default(), Time::default(), rule.settings.window));
        queries.describe(sql, literals).await.with_context(|| format!("the rule {}", rule.name))?;
    }
    Ok(())
}

fn params(from: Time, to: Time, window: Duration) -> Params {
    let values = [("from", json!(from)), ("to", json!(to)), ("window", json!(window.as_secs_f64()))];
    values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
