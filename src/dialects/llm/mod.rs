//! Calls to a model. One span often mixes conventions, so each adds what it knows to the same [`Call`].

mod gen_ai;
mod manual;
mod openinference;
mod openllmetry;

use serde::{Deserialize, Serialize};

use super::signal::Name;
use super::{Error, Sighting};
use crate::ids::{SpanId, SpanRef};
use crate::otlp::view::{Status, Value};
use crate::tables::Cause;
use crate::time::Timestamp;

/// Hold what kind of reply a span had, and how it ended, when its text has been redacted.
pub const CONTENT_DIGEST: &str = "queuelens.llm.reply";
pub const FINISH_DIGEST: &str = "queuelens.llm.finish_reason";

/// A reply that stopped by itself after more visible tokens than this has text in it.
const LONGEST_BLANK_REPLY: u32 = 16;

/// What one span knows of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub span: SpanRef,
    pub parent: Option<SpanId>,
    /// A digest of the instrumentation's name: two that see one call make sibling spans.
    pub scope: u32,
    /// None when only the job's span tells of it.
    pub start: Option<Timestamp>,
    pub end: Timestamp,
    pub provider: Option<Name>,
    pub model: Option<Name>,
    pub embeddings: bool,
    pub usage: Usage,
    pub finish_reason: Option<Name>,
    pub content: Content,
    /// `llm.response.is_empty`.
    pub declared_empty: Option<bool>,
    pub idempotency_key: Option<Name>,
    pub response_id: Option<Name>,
    pub error: Option<Box<Error>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: Option<u32>,
    pub output: Option<u32>,
    pub cached: Option<u32>,
    pub cache_write: Option<u32>,
    pub reasoning: Option<u32>,
}

impl Usage {
    pub fn is_known(self) -> bool {
        self.input.is_some() || self.output.is_some()
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            input: self.input.or(other.input),
            output: self.output.or(other.output),
            cached: self.cached.or(other.cached),
            cache_write: self.cache_write.or(other.cache_write),
            reasoning: self.reasoning.or(other.reasoning),
        }
    }
}

/// What a reply held. Of several parts, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Content {
    Unseen,
    Blank,
    Text,
    ToolCall,
}

impl Content {
    const ALL: [Self; 4] = [Self::Unseen, Self::Blank, Self::Text, Self::ToolCall];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unseen => "unseen",
            Self::Blank => "blank",
            Self::Text => "text",
            Self::ToolCall => "tool_call",
        }
    }

    fn of_text(text: &str) -> Self {
        if text.trim().is_empty() { Self::Blank } else { Self::Text }
    }

    fn of_value(value: Value<'_>) -> Self {
        value.text().map_or(Self::Blank, |text| Self::of_text(&text))
    }
}

impl Call {
    /// Whether the model answered, as far as its spans show.
    pub fn replied(&self) -> bool {
        self.error.is_none() || self.usage.is_known() || self.declared_empty.is_some()
    }

    pub fn is_empty(&self) -> Option<bool> {
        if self.embeddings {
            return self.error.is_none().then_some(false);
        }
        match (self.content, self.declared_empty) {
            (Content::ToolCall, _) => Some(false),
            (_, Some(declared)) => Some(declared),
            (Content::Text, _) => Some(false),
            _ if self.error.is_some() => None,
            (Content::Blank, _) => Some(true),
            (Content::Unseen, _) => self.is_empty_by_its_tokens(),
        }
    }

    fn is_empty_by_its_tokens(&self) -> Option<bool> {
        let visible = self.usage.output?.saturating_sub(self.usage.reasoning.unwrap_or(0));
        // A reply that was cut off may have spent every token on reasoning that is not counted apart.
        let cut_off = matches!(self.finish_reason.as_deref(), Some("length" | "max_tokens" | "MAX_TOKENS"));
        match visible {
            0 => Some(true),
            _ if visible <= LONGEST_BLANK_REPLY || (cut_off && self.usage.reasoning.is_none()) => None,
            _ => Some(false),
        }
    }

    fn blank(span: &Sighting<'_, '_>) -> Self {
        Self {
            span: span.id,
            parent: span.parent,
            scope: xxhash_rust::xxh3::xxh3_64(span.scope) as u32,
            start: Some(span.start),
            end: span.end.max(span.start),
            provider: None,
            model: None,
            embeddings: false,
            usage: Usage::default(),
            finish_reason: None,
            content: Content::Unseen,
            declared_empty: None,
            idempotency_key: None,
            response_id: None,
            error: None,
        }
    }
}

pub fn read(span: &Sighting<'_, '_>) -> Option<Call> {
    let mut call = figures(span)?;
    // Hand-made spans record the exception and leave the status unset.
    if span.status == Status::Error || span.event("exception").is_some() {
        let error = Error::of(span);
        if error.cause == Some(Cause::EmptyResponse) {
            call.declared_empty.get_or_insert(true);
        }
        call.error = Some(Box::new(error));
    }
    Some(call)
}

/// The figures that an application set on its job's own span.
pub fn on_job_span(span: &Sighting<'_, '_>) -> Option<Call> {
    figures(span)
        .filter(|call| call.usage.is_known() || call.declared_empty.is_some())
        .map(|call| Call { start: None, ..call })
}

fn figures(span: &Sighting<'_, '_>) -> Option<Call> {
    let conventions = [manual::speaks(span), gen_ai::speaks(span), openinference::speaks(span)];
    if conventions == [false; 3] {
        return None;
    }
    let mut call = Call::blank(span);
    if conventions[1] {
        gen_ai::add(span, &mut call);
        openllmetry::add(span, &mut call);
    }
    if conventions[2] {
        openinference::add(span, &mut call);
    }
    manual::add(span, &mut call);
    call.finish_reason = call.finish_reason.or_else(|| span.text(FINISH_DIGEST));
    // No prompt has zero tokens: the instrumentation saw nothing of this call.
    if call.usage.input == Some(0) && call.usage.output.unwrap_or(0) == 0 {
        call.usage = Usage::default();
    }
    if let Some(digest) =
        Content::ALL.into_iter().find(|content| content.as_str().as_bytes() == span.bytes(CONTENT_DIGEST))
    {
        call.content = digest;
    }
    if matches!(
        call.finish_reason.as_deref(),
        Some("tool_calls" | "tool_call" | "tool-calls" | "tool_use" | "function_call")
    ) {
        call.content = Content::ToolCall;
    }
    call.provider = call.provider.map(|provider| provider.to_lowercase());
    Some(call)
}
