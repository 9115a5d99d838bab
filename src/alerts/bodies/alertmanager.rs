//! Alertmanager's two formats: what it sends to webhooks, and what its API takes.

use std::time::Duration;

use serde_json::{Value, json};

use crate::alerts::alert::{Alert, Labels, Time, is_label_name};
use crate::alerts::groups::Message;
use crate::alerts::link;

/// Alertmanager resolves an alert that is not pushed again within this time, so it has to outlast a restart.
const PUSH_HOLDS_FOR: Duration = Duration::from_hours(1);
const NOT_ENDED: &str = "0001-01-01T00:00:00Z";

pub fn notification(message: &Message, receiver: &str, site: &str) -> Value {
    let group: Vec<_> = message.group.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
    let entry = |alert: &Alert| {
        let mut entry = entry(alert, alert.ended_at.map_or(json!(NOT_ENDED), |end| json!(end)), site);
        entry["status"] = alert.status().into();
        entry["fingerprint"] = json!(alert.fingerprint);
        entry
    };
    json!({
        "version": "4",
        "groupKey": format!("{{}}:{{{}}}", group.join(", ")),
        "truncatedAlerts": 0,
        "status": message.firing().next().map_or("resolved", Alert::status),
        "receiver": receiver,
        "groupLabels": message.group,
        "commonLabels": shared(message.alerts.iter().map(|alert| alert.labels.clone())),
        "commonAnnotations": shared(message.alerts.iter().map(|alert| annotations(alert, site))),
        "externalURL": site,
        "alerts": message.alerts.iter().map(entry).collect::<Value>(),
    })
}

pub fn push(message: &Message, site: &str, now: Time) -> Value {
    let ends_at = |alert: &Alert| json!(alert.ended_at.unwrap_or(now.max(alert.started_at) + PUSH_HOLDS_FOR));
    message.alerts.iter().map(|alert| entry(alert, ends_at(alert), site)).collect()
}

fn entry(alert: &Alert, ends_at: Value, site: &str) -> Value {
    json!({
        "labels": alert.labels,
        "annotations": annotations(alert, site),
        "startsAt": alert.started_at,
        "endsAt": ends_at,
        "generatorURL": format!("{site}{}", alert.link),
    })
}

fn annotations(alert: &Alert, site: &str) -> Labels {
    let report = &alert.report;
    let figures = report.figures.iter().map(|(name, figure)| (name.clone(), figure.to_string()));
    let mut all: Labels = figures.chain(alert.evidence()).collect();
    // Alertmanager refuses an alert over one odd name, such as a column that was given none.
    all.retain(|name, _| is_label_name(name));
    let fixed = [
        ("summary", Some(report.summary.clone())),
        ("description", Some(alert.lines().join("\n"))),
        ("value", report.value.map(|value| value.to_string())),
        ("example_url", report.examples.first().map(|job| format!("{site}{}", link::to_job(job)))),
        ("ending", alert.ending.map(|ending| ending.as_str().to_owned())),
    ];
    all.extend(fixed.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    all
}

fn shared(sets: impl Iterator<Item = Labels>) -> Labels {
    let intersect = |mut shared: Labels, next: Labels| {
        shared.retain(|name, value| next.get(name) == Some(value));
        shared
    };
    sets.reduce(intersect).unwrap_or_default()
}
