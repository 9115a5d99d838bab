//! A check: one query, and the words for what it finds.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use minijinja::{Environment, UndefinedBehavior, Value, context};
use serde::Deserialize;

use super::{Finding, Severity};
use crate::alerts::one_line;
use crate::query::Row;

/// Rows shown per finding. The named query gives them all.
const MAX_EVIDENCE: usize = 10;
const LONGEST_NAME: usize = 300;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub name: String,
    severity: Severity,
    title: String,
    explanation: String,
    evidence: String,
    fix: String,
    paste: String,
}

#[derive(Deserialize)]
struct Catalogue {
    checks: Vec<Check>,
}

static CATALOGUE: LazyLock<Catalogue> =
    LazyLock::new(|| toml::from_str(include_str!("checks.toml")).expect("a test reads checks.toml"));

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    templates.add_filter("named", |name: Option<String>| name.unwrap_or_else(|| "(unnamed)".to_owned()));
    templates.add_filter("count", |n: i64, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" }));
    templates.add_filter("duration", duration);
    // In PHP, this ends even a comment.
    templates.add_filter("comment", |name: Option<String>| name.unwrap_or_default().replace("?>", "? >"));
    templates
});

impl Check {
    /// Worst first.
    pub fn all() -> &'static [Self] {
        &CATALOGUE.checks
    }

    pub fn query(&self) -> String {
        format!("doctor/{}", self.name)
    }

    /// None without rows.
    pub fn finding(&self, rows: &[Row]) -> Result<Option<Finding>> {
        let Some(last_seen) = rows.iter().filter_map(|row| row.get("last_seen")?.as_str()).max() else {
            return Ok(None);
        };
        let shown: Vec<_> = rows.iter().take(MAX_EVIDENCE).map(template_value).collect();
        let mut evidence: Vec<_> =
            shown.iter().map(|row| TEMPLATES.render_str(&self.evidence, row.clone())).collect::<Result<_, _>>()?;
        if rows.len() > shown.len() {
            evidence.push(format!("and {} more", rows.len() - shown.len()));
        }
        let frameworks: Vec<_> =
            rows.iter().filter_map(|row| Some(Value::from(row.get("framework")?.as_str()?))).collect();
        let paste = TEMPLATES.render_str(&self.paste, context! { rows => shown, frameworks => frameworks })?;
        Ok(Some(Finding {
            check: self.name.clone(),
            severity: self.severity,
            title: self.title.clone(),
            explanation: self.explanation.clone(),
            evidence,
            last_seen: last_seen.parse()?,
            fix: self.fix.clone(),
            paste: Some(paste.trim().to_owned()).filter(|paste| !paste.is_empty()),
        }))
    }
}

/// Names come from spans and go to terminals and source files, so they lose their control characters.
fn template_value(row: &Row) -> Value {
    let cell = |cell: &serde_json::Value| match cell {
        serde_json::Value::String(text) => Value::from(one_line(text, LONGEST_NAME)),
        serde_json::Value::Bool(flag) => Value::from(*flag),
        serde_json::Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::from),
        _ => Value::from(()),
    };
    Value::from(row.iter().map(|(name, value)| (name.clone(), cell(value))).collect::<BTreeMap<_, _>>())
}

fn duration(millis: f64) -> String {
    match millis / 1e3 {
        ..1.0 => format!("{millis:.0} ms"),
        seconds @ ..120.0 => format!("{seconds:.1} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::query::named;

    #[test]
    fn each_query_has_its_words_and_its_row_in_the_manual() {
        let mut queries: Vec<_> = Check::all().iter().map(Check::query).chain(["doctor/window".to_owned()]).collect();
        queries.sort();
        let files = named::all().map(|query| query.name.clone()).filter(|name| name.starts_with("doctor/"));
        assert_eq!(queries, files.collect::<Vec<_>>());
        for check in Check::all() {
            assert!(include_str!("../../docs/doctor.md").contains(&format!("| `{}` |", check.name)), "{}", check.name);
        }
    }

    #[test]
    fn a_name_from_a_span_stays_a_name_in_the_lines_to_paste() {
        let check = Check::all().iter().find(|check| check.name == "model_without_price").unwrap();
        let row = json!({"model": "a\"]\n[auth]\u{1b}", "calls": 1, "tokens": 2, "last_seen": "2026-01-01T00:00:00Z"});
        let finding = check.finding(&[row.as_object().unwrap().clone()]).unwrap().unwrap();

        let name = "a\"] [auth] ";
        assert_eq!(finding.evidence, [format!("{name}: 1 call with 2 tokens")]);
        let pasted = finding.paste.unwrap().replace("PRICE", "1.5");
        crate::config::Config::parse(&pasted).unwrap();
        assert_eq!(pasted.parse::<toml::Table>().unwrap()["prices"][name]["input"].as_float(), Some(1.5));
    }
}
