//! The `llm.*` attributes that applications set by hand.

use super::{Call, Usage};
use crate::dialects::Sighting;

pub fn speaks(span: &Sighting<'_, '_>) -> bool {
    span.first(["llm.model", "llm.response.is_empty", "llm.input_tokens", "llm.output_tokens"]).is_some()
}

pub fn add(span: &Sighting<'_, '_>, call: &mut Call) {
    call.model = call.model.take().or_else(|| span.text("llm.model"));
    call.provider = call.provider.take().or_else(|| span.text("llm.provider")).or_else(|| {
        // Spans are named like `llm.anthropic.messages.create`.
        let mut words = str::from_utf8(span.name).ok()?.strip_prefix("llm.")?.split('.');
        words.next().filter(|provider| provider.len() < 64 && words.next().is_some()).map(Into::into)
    });
    call.embeddings |= call.model.as_ref().is_some_and(|model| model.contains("embed"));
    call.usage = call.usage.or(Usage {
        input: span.count("llm.input_tokens"),
        output: span.count("llm.output_tokens"),
        cached: span.count("llm.cached_tokens"),
        cache_write: span.count("llm.cache_write_tokens"),
        ..Usage::default()
    });
    call.finish_reason = call.finish_reason.take().or_else(|| span.text("llm.finish_reason"));
    call.declared_empty = span.flag("llm.response.is_empty");
    call.idempotency_key = span.text("idempotency_key");
}
