//! From a rule's result rows to readings, one for each set of labels, and what each means for its alert.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use minijinja::AutoEscape;
use serde_json::{Number, Value, json};

use super::alert::{Contributor, Example, Labels, Report, is_label_name};
use super::text::one_line;
use crate::config::Config;
use crate::config::alerts::{Rule, Settings, spell_duration};
use crate::query::Row;

const TOP_VALUES: usize = 3;
const EXAMPLES: usize = 5;

/// What the rows with one set of labels add up to.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub labels: Labels,
    figures: BTreeMap<String, f64>,
    /// The columns from which `value` is to come.
    measure: Option<Measure>,
    weights: BTreeMap<String, BTreeMap<String, f64>>,
    examples: Vec<(f64, Example)>,
}

#[derive(Clone, Copy, Debug)]
enum Measure {
    Value,
    Share,
    Hits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Breach,
    /// A silence that our own downtime may explain. It keeps an alert firing, and starts none.
    Unproven,
    NoData,
    Clear,
}

impl Verdict {
    /// For an alert whose row is gone. No rows are no samples.
    pub fn without_rows(settings: &Settings) -> Self {
        if settings.min_samples > 0 { Self::NoData } else { Self::Clear }
    }
}

pub fn readings(rule: &Rule, rows: &[Row]) -> anyhow::Result<Vec<Reading>> {
    let mut all = BTreeMap::<Labels, Reading>::new();
    for row in rows {
        let labels = labels(rule, row)?;
        ensure!(
            rule.labels.is_some() || !all.contains_key(&labels),
            "two rows have the same text columns; group by them, or set `labels` to have such rows added up"
        );
        all.entry(labels)
            .or_insert_with_key(|labels| Reading { labels: labels.clone(), ..Reading::default() })
            .add(row)?;
    }
    Ok(all.into_values().collect())
}

/// Whether any reading has enough in it to be judged.
pub fn has_data(readings: &[Reading], rule: &Rule, config: &Config) -> bool {
    let verdict = |reading: &Reading| reading.verdict(&rule.settings_for(reading.queue(), config), Duration::MAX);
    let best = readings.iter().map(verdict).min_by_key(|verdict| *verdict == Verdict::NoData);
    best.unwrap_or(Verdict::without_rows(&rule.settings)) != Verdict::NoData
}

fn labels(rule: &Rule, row: &Row) -> anyhow::Result<Labels> {
    if let Some(missing) = rule.labels.iter().flatten().find(|name| !row.contains_key(*name)) {
        bail!("`labels` names {missing}, which is not a column of the result");
    }
    let mut labels = Labels::new();
    for (name, value) in row {
        let is_label = match &rule.labels {
            Some(names) => names.contains(name),
            None => (value.is_string() || value.is_boolean()) && !matches!(name.as_str(), "summary" | "examples"),
        };
        if !is_label || value.is_null() || value == "" {
            continue;
        }
        let is_plain = is_label_name(name) && !matches!(name.as_str(), "alertname" | "severity");
        ensure!(is_plain, "the column {name:?} cannot be a label; give it another name with AS");
        labels.insert(name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    }
    Ok(labels)
}

impl Reading {
    fn add(&mut self, row: &Row) -> anyhow::Result<()> {
        let number = |name| match row.get(name) {
            None | Some(Value::Null) => Ok(None),
            Some(value) => value.as_f64().map(Some).with_context(|| format!("the column {name} must be a number")),
        };
        let weight = number("hits")?.or(number("value")?).unwrap_or(1.0);
        self.measure = match ["value", "hits", "samples"].map(|name| row.contains_key(name)) {
            [true, ..] => Some(Measure::Value),
            [_, true, true] => Some(Measure::Share),
            [_, true, false] => Some(Measure::Hits),
            _ => None,
        };
        for (name, value) in row.iter().filter(|(name, _)| !self.labels.contains_key(*name)) {
            if let Some(number) = value.as_f64() {
                let merge = if name.starts_with("max_") { f64::max } else { |a, b| a + b };
                self.figures.entry(name.clone()).and_modify(|all| *all = merge(*all, number)).or_insert(number);
            } else if name == "examples" && weight > 0.0 {
                let texts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                self.examples.extend(texts.iter().filter_map(example).take(EXAMPLES).map(|job| (weight, job)));
            } else if let Some(text) = value.as_str().filter(|_| weight > 0.0 || name == "summary") {
                *self.weights.entry(name.clone()).or_default().entry(text.to_owned()).or_default() += weight;
            }
        }
        Ok(())
    }

    pub fn queue(&self) -> Option<&str> {
        self.labels.get("queue").map(String::as_str)
    }

    fn figure(&self, name: &str) -> Option<f64> {
        self.figures.get(name).copied()
    }

    fn value(&self) -> Option<f64> {
        match self.measure? {
            Measure::Value => self.figure("value"),
            Measure::Share => Some(self.figure("hits")? / self.figure("samples").filter(|samples| *samples > 0.0)?),
            Measure::Hits => self.figure("hits"),
        }
    }

    /// Fails when the settings ask for a column that the rule does not give.
    pub fn check(&self, settings: &Settings) -> anyhow::Result<()> {
        ensure!(settings.threshold.is_none() || self.measure.is_some(), "`threshold` needs a column value or hits");
        for (minimum, column) in [(settings.min_hits, "hits"), (settings.min_samples, "samples")] {
            let is_given = self.figures.contains_key(column) || self.measure.is_some() && self.value().is_none();
            ensure!(minimum == 0 || is_given, "`min_{column}` needs a number in the column {column}");
        }
        Ok(())
    }

    pub fn verdict(&self, settings: &Settings, up_for: Duration) -> Verdict {
        let lacks = |column, minimum: u64| self.figure(column).unwrap_or(0.0) < minimum as f64;
        let is_under = self.value().zip(settings.threshold).is_some_and(|(value, threshold)| value <= threshold);
        if self.measure.is_some() && self.value().is_none() {
            Verdict::NoData
        } else if is_under || settings.min_hits > 0 && lacks("hits", settings.min_hits) {
            Verdict::Clear
        } else if lacks("samples", settings.min_samples) {
            Verdict::NoData
        } else if self.figure("max_patience").is_some_and(|patience| patience > up_for.as_secs_f64()) {
            Verdict::Unproven
        } else {
            Verdict::Breach
        }
    }

    pub fn report(&self, rule: &Rule, settings: &Settings) -> Report {
        let mut weights = self.weights.clone();
        let summary = weights.remove("summary").and_then(|texts| texts.into_keys().next());
        let mut ranked = self.examples.clone();
        ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        let mut examples = Vec::new();
        for (_, example) in ranked {
            if examples.len() < EXAMPLES && !examples.contains(&example) {
                examples.push(example);
            }
        }
        let report = Report {
            summary: String::new(),
            value: self.value(),
            figures: self.figures.iter().filter_map(|(name, value)| Some((name.clone(), number(*value)?))).collect(),
            top: weights.into_iter().map(|(column, weights)| (column, heaviest(weights))).collect(),
            examples,
        };
        let summary = summary.unwrap_or_else(|| self.sentence(rule, settings, &report));
        Report { summary: one_line(&summary, 1000), ..report }
    }

    fn sentence(&self, rule: &Rule, settings: &Settings, report: &Report) -> String {
        let window = spell_duration(settings.window);
        let value = report.value.and_then(number);
        let plain = match (&value, settings.threshold) {
            (Some(value), Some(threshold)) => {
                format!("The value is {value} over the last {window}, above {threshold}.")
            }
            (Some(value), None) => format!("The value is {value} over the last {window}."),
            (None, _) => format!("The rule's query found a row in the last {window}."),
        };
        let Some(template) = &rule.summary else { return plain };
        let mut context = json!(report.figures);
        for (name, value) in &self.labels {
            context[name] = json!(value);
        }
        context["value"] = json!(value);
        context["threshold"] = json!(settings.threshold.and_then(number));
        context["window"] = json!(window);
        context["top"] = json!(report.top);
        // A slip in the wording must not hold the alert back.
        template.render(&context, AutoEscape::None).unwrap_or_else(|error| format!("{plain} (Bad summary: {error})"))
    }
}

/// From `job_key:job_id`.
fn example(value: &Value) -> Option<Example> {
    let (key, id) = value.as_str()?.split_once(':')?;
    let is_key = key.len() <= 32 && key.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_key.then(|| Example { job_id: one_line(id, 100), job_key: key.to_owned() })
}

fn heaviest(weights: BTreeMap<String, f64>) -> Vec<Contributor> {
    let mut all: Vec<_> = weights.into_iter().collect();
    all.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    all.into_iter().take(TOP_VALUES).map(|(name, hits)| Contributor { name: one_line(&name, 300), hits }).collect()
}

/// To six decimals, and a count without any.
fn number(value: f64) -> Option<Number> {
    let whole = value as i64;
    if whole as f64 == value { Some(whole.into()) } else { Number::from_f64((value * 1e6).round() / 1e6) }
}
