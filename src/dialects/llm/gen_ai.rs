//! OpenTelemetry's `gen_ai.*` conventions, under their old and new names.

use std::borrow::Cow;

use serde::Deserialize;

use super::{Call, Content, Usage};
use crate::dialects::Sighting;
use crate::dialects::reader::{clipped, count, name};
use crate::otlp::render;
use crate::otlp::view::Value;

const INPUT_TOKENS: [&str; 2] = ["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"];

pub fn speaks(span: &Sighting<'_, '_>) -> bool {
    let has_usage = span.first(INPUT_TOKENS).is_some();
    match span.bytes("gen_ai.operation.name") {
        b"execute_tool" | b"create_agent" | b"retrieval" => false,
        // An agent's span counts only for the usage of calls that have no spans of their own.
        b"invoke_agent" | b"invoke_workflow" => has_usage,
        _ => has_usage || span.first(["gen_ai.request.model", "gen_ai.response.model"]).is_some(),
    }
}

pub fn add(span: &Sighting<'_, '_>, call: &mut Call) {
    call.provider = span.first(["gen_ai.provider.name", "gen_ai.system"]).and_then(name);
    call.model = span.first(["gen_ai.response.model", "gen_ai.request.model"]).and_then(name);
    call.response_id = span.text("gen_ai.response.id");
    call.embeddings = span.bytes("gen_ai.operation.name") == b"embeddings";
    let cache_write = [
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
    ];
    call.usage = Usage {
        input: span.first(INPUT_TOKENS).and_then(count),
        output: span.first(["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"]).and_then(count),
        cached: span
            .first(["gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"])
            .and_then(count),
        cache_write: span.first(cache_write).and_then(count),
        reasoning: span
            .first(["gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"])
            .and_then(count),
    };
    // This instrumentation leaves a count of zero out.
    if span.scope.ends_with(b".openai_v2") && call.usage.input.is_some() {
        call.usage.output.get_or_insert(0);
    }
    let reason = span.first(["gen_ai.response.finish_reasons", "anthropic.message.stop_reason"]);
    call.finish_reason = reason.and_then(|reason| name(reason.items().next().unwrap_or(reason)));
    if let Some(messages) = span.get("gen_ai.output.messages") {
        add_messages(messages, call);
    }
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    parts: Vec<Part<'a>>,
    finish_reason: Option<Cow<'a, str>>,
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    content: Option<serde_json::Value>,
}

fn add_messages(messages: Value<'_>, call: &mut Call) {
    let json = messages.text().unwrap_or_else(|| render::value(messages).into());
    // A length limit in the sender cuts the JSON short, and then the reply stays unseen.
    let Ok(messages) = serde_json::from_str::<Vec<Message<'_>>>(&json) else { return };
    let parts = messages.iter().flat_map(|message| &message.parts).map(|part| match (&*part.kind, &part.content) {
        ("reasoning" | "thinking", _) | ("text" | "refusal", None) => Content::Blank,
        ("text" | "refusal", Some(serde_json::Value::String(text))) => Content::of_text(text),
        (kind, _) if kind.contains("tool_call") => Content::ToolCall,
        _ => Content::Text,
    });
    call.content = parts.max().unwrap_or(Content::Blank);
    let reason = || clipped(messages.first()?.finish_reason.as_deref()?, 64);
    call.finish_reason = call.finish_reason.take().or_else(reason);
}
