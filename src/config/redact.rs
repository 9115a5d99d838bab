//! `[redact]`: what never reaches a disk.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::ByPattern;

/// What `llm_content` drops: prompts, replies, tool calls and retrieved documents, under each convention's names.
const LLM_CONTENT: &[&str] = &[
    "gen_ai.prompt",
    "gen_ai.prompt.*",
    "gen_ai.completion",
    "gen_ai.completion.*content*",
    "gen_ai.completion.*.refusal",
    "gen_ai.completion.*.reasoning",
    "gen_ai.completion.*.arguments",
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.system_instructions",
    "gen_ai.event.content",
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.call.result",
    "gen_ai.retrieval.*",
    "input.value",
    "output.value",
    "llm.input_messages*",
    "llm.output_messages*",
    "llm.prompts*",
    "llm.choices*",
    "llm.prompt_template.*",
    "llm.function_call",
    "embedding.embeddings*",
    "retrieval.documents*",
    "reranker.query",
    "reranker.*_documents*",
    "traceloop.entity.input",
    "traceloop.entity.output",
    "ai.prompt",
    "ai.prompt.*",
    "ai.response.text",
    "ai.response.reasoning",
    "ai.response.object",
    "ai.response.toolCalls",
    "ai.toolCall.args",
    "ai.toolCall.result",
    "ai.value",
    "ai.values",
];

/// What `job_payloads` drops. Laravel's payloads travel in the text of Redis commands and SQL statements.
const JOB_PAYLOADS: &[&str] =
    &["db.query.text", "db.statement", "db.query.parameter.*", "bullmq.job.result", "bullmq.job.progress"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Redaction {
    Drop,
    /// To this many bytes.
    Shorten(usize),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Written")]
pub struct RedactConfig {
    /// None keeps an attribute that a wider pattern would redact.
    rules: ByPattern<Option<Redaction>>,
    /// What each pattern starts with. Most keys match none, and are spared the globs.
    prefixes: Vec<String>,
}

impl RedactConfig {
    pub fn is_empty(&self) -> bool {
        self.prefixes.is_empty()
    }

    pub fn of(&self, key: &[u8]) -> Option<Redaction> {
        self.prefixes.iter().find(|prefix| key.starts_with(prefix.as_bytes()))?;
        *self.rules.get(&String::from_utf8_lossy(key))?
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    llm_content: bool,
    job_payloads: bool,
    drop: Vec<String>,
    shorten: BTreeMap<String, usize>,
    keep: Vec<String>,
}

impl From<Written> for RedactConfig {
    fn from(written: Written) -> Self {
        let presets = [(written.llm_content, LLM_CONTENT), (written.job_payloads, JOB_PAYLOADS)];
        let preset = presets.into_iter().filter(|(chosen, _)| *chosen).flat_map(|(_, keys)| keys);
        // Of rules with the same pattern, the last holds.
        let rules: BTreeMap<_, _> = (preset.map(|key| (key.to_string(), Some(Redaction::Drop))))
            .chain(written.keep.into_iter().map(|key| (key, None)))
            .chain(written.shorten.into_iter().map(|(key, bytes)| (key, Some(Redaction::Shorten(bytes)))))
            .chain(written.drop.into_iter().map(|key| (key, Some(Redaction::Drop))))
            .collect();
        let patterns = rules.iter().filter(|(_, rule)| rule.is_some()).map(|(pattern, _)| pattern);
        let prefixes = patterns.filter_map(|pattern| pattern.split(['*', '?']).next()).map(str::to_owned).collect();
        Self { rules: rules.into(), prefixes }
    }
}
