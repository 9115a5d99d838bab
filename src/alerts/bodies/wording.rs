//! What a message says, in plain text, for every format.

use crate::alerts::alert::{Alert, Ending, Phase};
use crate::alerts::groups::Message;
use crate::alerts::text::one_line;
use crate::config::alerts::spell_duration;

/// A message for people gives this many alerts in full, and only names the rest.
const IN_FULL: usize = 5;

impl Message {
    pub fn firing(&self) -> impl Iterator<Item = &Alert> {
        self.alerts.iter().filter(|alert| alert.is_firing())
    }

    pub fn title(&self) -> String {
        let mut rules: Vec<_> = self.alerts.iter().map(|alert| alert.rule.as_str()).collect();
        rules.sort_unstable();
        rules.dedup();
        let rules = rules.join(", ");
        let firing = if self.is_reminder { "still firing" } else { "firing" };
        let count = self.firing().count();
        let title = match (self.alerts.as_slice(), count, self.alerts.len() - count) {
            ([alert], 0, _) => format!("[resolved] {}", alert.heading()),
            ([alert], ..) => format!("[{firing}] {}", alert.heading()),
            (_, count, 0) => format!("[{count} {firing}] {rules}"),
            (_, 0, resolved) => format!("[{resolved} resolved] {rules}"),
            (_, count, resolved) => format!("[{count} {firing}, {resolved} resolved] {rules}"),
        };
        one_line(&title, 250)
    }

    pub(super) fn in_full(&self) -> impl Iterator<Item = &Alert> {
        self.alerts.iter().take(IN_FULL)
    }

    pub(super) fn the_rest(&self) -> Option<String> {
        let name = |alert: &Alert| {
            let name = alert.queue().map_or_else(|| alert.heading(), str::to_owned);
            if alert.is_firing() { name } else { format!("{name} (resolved)") }
        };
        let names: Vec<_> = self.alerts.iter().skip(IN_FULL).map(name).collect();
        (!names.is_empty()).then(|| format!("And {} more: {}", names.len(), names.join(", ")))
    }
}

impl Alert {
    pub fn heading(&self) -> String {
        let subject = self.subject();
        if subject.is_empty() { self.rule.clone() } else { format!("{}: {}", self.rule, one_line(&subject, 200)) }
    }

    /// Its summary, and what has become of it.
    pub(super) fn story(&self) -> String {
        let summary = &self.report.summary;
        let lasted = self.ended_at.and_then(|end| (end - self.started_at).to_std().ok()).unwrap_or_default();
        let lasted = spell_duration(lasted);
        match (self.ending, self.state) {
            (Some(Ending::Recovered), _) => format!("Resolved after {lasted}. Last report: {summary}"),
            (Some(Ending::NoData), _) => {
                format!("Closed after {lasted} for lack of data, with no recovery seen. Last report: {summary}")
            }
            (Some(Ending::RuleRemoved), _) => format!("Closed after {lasted}, as its rule was switched off."),
            (None, Phase::NoData) => format!("No data now. Last report: {summary}"),
            (None, Phase::Recovering) => format!("Recovering. Last report: {summary}"),
            (None, _) => summary.clone(),
        }
    }

    /// The top job classes and the like, and the example jobs, by column.
    pub(super) fn evidence(&self) -> Vec<(String, String)> {
        let top = self.report.top.iter().filter(|(_, top)| top.iter().any(|one| one.name != self.report.summary));
        let top = top.map(|(column, top)| {
            let names = top.iter().map(|one| format!("{} ({})", one.name, (one.hits * 100.0).round() / 100.0));
            (format!("top_{column}"), names.collect::<Vec<_>>().join(", "))
        });
        let ids: Vec<_> = self.report.examples.iter().map(|job| job.job_id.as_str()).collect();
        top.chain((!ids.is_empty()).then(|| ("example_jobs".to_owned(), ids.join(", ")))).collect()
    }

    /// The story, then the evidence while it fires.
    pub fn lines(&self) -> Vec<String> {
        let evidence = self.evidence().into_iter().filter(|_| self.is_firing());
        let evidence = evidence.map(|(name, values)| format!("{}: {values}", name.replace('_', " ")));
        [self.story()].into_iter().chain(evidence).collect()
    }
}

/// Lines that share `limit` bytes. Each may take what the ones before it left, less a share for those after it.
pub(super) fn paragraph(lines: &[String], limit: usize, fit: impl Fn(&str, usize) -> String) -> String {
    const MOST_LINES: usize = 5;
    let lines = &lines[..lines.len().min(MOST_LINES)];
    let reserve = limit / (2 * MOST_LINES);
    let mut text = String::new();
    for (index, line) in lines.iter().enumerate() {
        text += &fit(line, limit - text.len() - reserve * (lines.len() - 1 - index) - 1);
        text.push('\n');
    }
    text.trim_end().to_owned()
}
