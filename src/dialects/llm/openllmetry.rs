//! What OpenLLMetry adds to `gen_ai.*`: indexed completions, and replies that it leaves out when they are empty.

use super::{Call, Content};
use crate::dialects::Sighting;
use crate::dialects::reader::name;
use crate::otlp::view::{self, Value};

pub fn add(span: &Sighting<'_, '_>, call: &mut Call) {
    call.embeddings |= span.bytes("llm.request.type") == b"embedding";
    // A missing reply proves nothing unless content is being captured.
    let captures_content = span.first(["gen_ai.prompt.0.content", "gen_ai.input.messages"]).is_some();
    let answered = span.name == b"anthropic.chat" && call.response_id.is_some();
    if answered && captures_content && !span.has("gen_ai.output.messages") {
        call.content = Content::Blank;
    }
    let thoughts: Vec<_> = completions(span)
        .filter(|(_, field, value)| *field == b"role" && *value == Value::Text(b"thinking"))
        .map(|(index, ..)| index)
        .collect();
    for (index, field, value) in completions(span) {
        let content = match field {
            b"finish_reason" => {
                call.finish_reason = call.finish_reason.take().or_else(|| name(value));
                continue;
            }
            b"role" if captures_content => Content::Blank,
            // What it writes in place of a reply that the provider withheld.
            b"content" if value == Value::Text(b"FILTERED") && withheld(span) => Content::Blank,
            b"content" if !thoughts.contains(&index) => Content::of_value(value),
            _ if field.starts_with(b"tool_calls.") || field.starts_with(b"function_call.") => Content::ToolCall,
            _ => continue,
        };
        call.content = call.content.max(content);
    }
}

fn withheld(span: &Sighting<'_, '_>) -> bool {
    completions(span).any(|(_, field, value)| field == b"finish_reason" && value == Value::Text(b"content_filter"))
}

/// `gen_ai.completion.<index>.<field>`.
fn completions<'a>(span: &Sighting<'_, 'a>) -> impl Iterator<Item = (u8, &'a [u8], Value<'a>)> {
    span.under("gen_ai.completion.").filter_map(|(key, value)| {
        let dot = memchr::memchr(b'.', key)?;
        Some((view::text(&key[..dot]).parse().ok()?, &key[dot + 1..], value))
    })
}
