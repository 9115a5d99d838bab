//! OpenInference.

use memchr::memmem;
use serde::Deserialize;

use super::{Call, Content, Usage};
use crate::dialects::Sighting;
use crate::dialects::reader::{clipped, name};
use crate::otlp::view::Value;

pub fn speaks(span: &Sighting<'_, '_>) -> bool {
    matches!(span.bytes("openinference.span.kind"), b"LLM" | b"EMBEDDING")
}

#[derive(Deserialize)]
struct Parameters {
    model: String,
}

pub fn add(span: &Sighting<'_, '_>, call: &mut Call) {
    call.embeddings |= span.bytes("openinference.span.kind") == b"EMBEDDING";
    call.provider = span.first(["llm.provider", "llm.system"]).and_then(name).or(call.provider.take());
    // A failed call names its model only among its parameters.
    let asked_for =
        || clipped(&serde_json::from_slice::<Parameters>(span.bytes("llm.invocation_parameters")).ok()?.model, 256);
    let model = span.first(["llm.model_name", "embedding.model_name"]).and_then(name);
    call.model = model.or(call.model.take()).or_else(asked_for);
    call.usage = call.usage.or(Usage {
        input: span.count("llm.token_count.prompt"),
        output: span.count("llm.token_count.completion"),
        cached: span.count("llm.token_count.prompt_details.cache_read"),
        cache_write: span.count("llm.token_count.prompt_details.cache_write"),
        reasoning: span.count("llm.token_count.completion_details.reasoning"),
    });
    let mut content = Content::Unseen;
    for (key, value) in span.under("llm.output_messages.") {
        if value == Value::Text(b"__REDACTED__") {
            return;
        }
        let has = |part: &[u8]| memmem::find(key, part).is_some();
        content = content.max(if has(b".tool_calls.") || has(b".function_call_") {
            Content::ToolCall
        } else if key.ends_with(b".message.content") || key.ends_with(b".message_content.text") {
            Content::of_value(value)
        } else if has(b".message_content.image") || has(b".audio") {
            Content::Text
        } else {
            Content::Blank
        });
    }
    call.content = call.content.max(content);
}
