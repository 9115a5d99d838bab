//! The life of an alert: pending, firing, resolved. Plain data, moved by verdicts at given times.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::alert::{Alert, Ending, Fingerprint, Phase, Time};
use super::link;
use super::reading::{Reading, Verdict};
use crate::config::Config;
use crate::config::alerts::{Rule, Settings};

/// The alerts that are pending or firing.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Active(pub BTreeMap<Fingerprint, Alert>);

impl Active {
    /// Takes one evaluation of a rule. Returns the alerts that fired or resolved by it.
    pub fn observe(
        &mut self,
        rule: &Rule,
        readings: &[Reading],
        config: &Config,
        now: Time,
        up_for: Duration,
    ) -> Vec<Alert> {
        let mut verdicts = BTreeMap::new();
        for reading in readings {
            let settings = rule.settings_for(reading.queue(), config);
            let verdict = reading.verdict(&settings, up_for);
            let fingerprint = Fingerprint::of(&rule.name, &reading.labels);
            if verdict == Verdict::Breach {
                let start = || Alert::pending(&rule.name, reading.labels.clone(), settings.severity, now);
                let alert = self.0.entry(fingerprint.clone()).or_insert_with(start);
                alert.report = reading.report(rule, &settings);
                alert.link = link::to_evidence(rule, &alert.labels, alert.started_at - settings.window, now);
            }
            verdicts.insert(fingerprint, verdict);
        }

        let mut events = Vec::new();
        self.0.retain(|fingerprint, alert| {
            if alert.rule != rule.name {
                return true;
            }
            let settings = rule.settings_for(alert.queue(), config);
            let verdict = verdicts.get(fingerprint).copied().unwrap_or(Verdict::without_rows(&settings));
            if alert.state == Phase::Pending && verdict != Verdict::Breach {
                return false;
            }
            let was_firing = alert.is_firing();
            advance(alert, verdict, &settings, now);
            if alert.is_firing() != was_firing {
                events.push(alert.clone());
            }
            alert.state != Phase::Resolved
        });
        events
    }

    /// Ends the alerts whose rule is gone, or off for their queue. Returns those that were firing.
    pub fn end_unruled(&mut self, config: &Config, now: Time) -> Vec<Alert> {
        let is_ruled = |alert: &Alert| {
            config.alerts.rules.get(&alert.rule).is_some_and(|rule| rule.settings_for(alert.queue(), config).can_fire())
        };
        let unruled = self.0.extract_if(.., |_, alert| !is_ruled(alert)).map(|(_, alert)| alert);
        let mut ended: Vec<_> = unruled.filter(Alert::is_firing).collect();
        ended.iter_mut().for_each(|alert| resolve(alert, Ending::RuleRemoved, now));
        ended
    }

    /// Time in which nobody looked counts towards no `for` and no `hold`.
    pub fn skip(&mut self, downtime: TimeDelta) {
        for alert in self.0.values_mut().filter(|alert| alert.state != Phase::Firing) {
            alert.since += downtime;
        }
    }
}

fn advance(alert: &mut Alert, verdict: Verdict, settings: &Settings, now: Time) {
    if alert.state == Phase::Pending {
        if now >= alert.since + settings.pending_for {
            (alert.state, alert.since, alert.started_at) = (Phase::Firing, now, now);
        }
        return;
    }
    let state = match verdict {
        Verdict::Breach | Verdict::Unproven => Phase::Firing,
        // The last rows of a queue that has recovered and gone quiet take nothing back.
        Verdict::NoData if alert.state == Phase::Recovering => Phase::Recovering,
        Verdict::NoData => Phase::NoData,
        Verdict::Clear => Phase::Recovering,
    };
    if alert.state != state {
        (alert.state, alert.since) = (state, now);
    }
    match state {
        Phase::Recovering if now >= alert.since + settings.hold => resolve(alert, Ending::Recovered, now),
        Phase::NoData if now >= alert.since + settings.hold_without_data => resolve(alert, Ending::NoData, now),
        _ => {}
    }
}

fn resolve(alert: &mut Alert, ending: Ending, now: Time) {
    (alert.state, alert.since) = (Phase::Resolved, now);
    // Alertmanager refuses an end before the start, which a clock that was set back would give.
    (alert.ended_at, alert.ending) = (Some(now.max(alert.started_at)), Some(ending));
}
