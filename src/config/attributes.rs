//! `[attributes]`: the names that a home-made queue, or a home-made LLM wrapper, uses for what we read.

use std::collections::BTreeMap;

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::otlp::view::{self, Kind};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "BTreeMap<Meaning, String>")]
pub struct AttributesConfig {
    /// Their name for an attribute, and the one that the dialects know.
    names: Vec<(String, &'static str)>,
    kinds: Vec<(WildMatch, Kind)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Meaning {
    JobId,
    Queue,
    JobName,
    Attempt,
    QueuedAt,
    DueAt,
    TimeoutSeconds,
    Model,
    InputTokens,
    OutputTokens,
    IsEmpty,
    IdempotencyKey,
    /// Globs over span names, for spans that lack the kinds PRODUCER and CONSUMER.
    ProducerSpans,
    ConsumerSpans,
}

impl From<BTreeMap<Meaning, String>> for AttributesConfig {
    fn from(table: BTreeMap<Meaning, String>) -> Self {
        let mut config = Self::default();
        for (meaning, theirs) in table {
            let ours = match meaning {
                Meaning::JobId => "messaging.message.id",
                Meaning::Queue => "messaging.destination.name",
                Meaning::JobName => "messaging.message.job_name",
                Meaning::Attempt => "queuelens.attempt",
                Meaning::QueuedAt => "job.queued_at",
                Meaning::DueAt => "queuelens.due_at",
                Meaning::TimeoutSeconds => "messaging.message.timeout",
                Meaning::Model => "llm.model",
                Meaning::InputTokens => "llm.input_tokens",
                Meaning::OutputTokens => "llm.output_tokens",
                Meaning::IsEmpty => "llm.response.is_empty",
                Meaning::IdempotencyKey => "idempotency_key",
                Meaning::ProducerSpans | Meaning::ConsumerSpans => {
                    let kind = if meaning == Meaning::ProducerSpans { Kind::Producer } else { Kind::Consumer };
                    config.kinds.push((WildMatch::new(&theirs), kind));
                    continue;
                }
            };
            config.names.push((theirs, ours));
        }
        config
    }
}

impl AttributesConfig {
    pub fn names(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.names.iter().map(|(theirs, ours)| (theirs.as_str(), *ours))
    }

    pub fn kind_of(&self, span_name: &[u8]) -> Option<Kind> {
        self.kinds.iter().find(|(glob, _)| glob.matches(&view::text(span_name))).map(|(_, kind)| *kind)
    }
}
