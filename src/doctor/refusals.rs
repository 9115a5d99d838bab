//! The one finding that no stored job can show: spans that were turned away.

use super::{Finding, Severity};
use crate::alerts::one_line;
use crate::receiver::Loss;
use crate::time::Timestamp;

const LONGEST_REASON: usize = 400;

pub fn finding(mut losses: Vec<Loss>, since: Timestamp) -> Option<Finding> {
    losses.retain(|loss| loss.last_at >= since);
    let evidence = |Loss { requests, last_reason, .. }: &Loss| {
        format!("{} (requests since this server started: {requests})", one_line(last_reason, LONGEST_REASON))
    };
    Some(Finding {
        check: "spans_refused".into(),
        severity: Severity::Error,
        title: "Spans are being refused".into(),
        explanation: "Senders do not retry these, and most do not report them, so their jobs are missing.".into(),
        evidence: losses.iter().map(evidence).collect(),
        last_seen: losses.iter().map(|loss| loss.last_at).max()?.into(),
        fix: "Mend the sender as the reason says. A token goes in OTEL_EXPORTER_OTLP_HEADERS.".into(),
        paste: None,
    })
}
