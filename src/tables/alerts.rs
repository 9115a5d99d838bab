use super::table;
use crate::time::Timestamp;

table! {
    /// One firing or resolution of an alert.
    AlertRow, AlertsBuilder {
        /// When it fired or resolved.
        time: Timestamp,
        /// `firing` or `resolved`.
        status: &'a str,
        /// The rule's name, which is the label `alertname`.
        rule: &'a str,
        /// NULL for an alert that is about no queue.
        queue: Option<&'a str>,
        /// `info`, `warning` or `critical`.
        severity: &'a str,
        /// What happened. A resolution has the last one from while the condition held.
        summary: &'a str,
        /// The rule's value at that same time.
        value: Option<f64>,
        /// When it fired. With `fingerprint`, it pairs a firing with its resolution.
        started_at: Timestamp,
        /// When it resolved. NULL in a firing.
        ended_at: Option<Timestamp>,
        /// Why it resolved: `recovered`, `no_data` or `rule_removed`.
        ending: Option<&'a str>,
        /// A silence covered it.
        silenced: bool,
        /// A digest of the rule and the labels.
        fingerprint: &'a str,
        /// A JSON object.
        labels: &'a str,
    }
}
