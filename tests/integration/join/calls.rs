//! LLM calls: each once, at its price.

use serde_json::{Value, json};

use super::spans::{consumer, message, span};
use super::{joined, joined_under};
use crate::accuracy::{SCORED, truth_lines};
use crate::rig::Rig;
use crate::service::recording;

fn usage(model: &str, input: u32, output: u32) -> Value {
    json!({"gen_ai.request.model": model, "gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": output})
}

#[test]
fn no_recording_counts_a_call_twice() {
    for name in SCORED.into_iter().filter(|name| name.contains("llm-")) {
        let requests = recording::traces(name);
        let mut rig = Rig::new("", requests[0].0);
        requests.into_iter().for_each(|(at, request)| rig.send_at(at, request));
        let truth = truth_lines(name);
        let found = rig.sql("SELECT job_id, count(*) AS calls, sum(output_tokens) AS output FROM llm_calls GROUP BY 1");
        assert!(found.len() > truth.len() / 2, "{name}");
        for row in found {
            let job = truth.iter().find(|job| job["id"] == row["job_id"]).unwrap();
            let calls: Vec<_> = job["attempts"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|attempt| attempt["llm"].as_array().unwrap())
                .collect();
            // One instrumentation sends no span for a call that failed.
            let answered = calls.iter().filter(|call| call["error"].is_null()).count();
            assert!(
                (answered..=calls.len()).contains(&(row["calls"].as_u64().unwrap() as usize)),
                "{name}: {}",
                job["scenario"]
            );
            let output = calls.iter().filter_map(|call| call["output_tokens"].as_i64()).sum::<i64>();
            assert!(row["output"].is_null() || row["output"] == output, "{name}: {} has {row}", job["scenario"]);
        }
    }
}

#[test]
fn an_agents_total_is_not_added_to_its_calls_and_parallel_calls_stay_apart() {
    let mut rig = joined(&[
        consumer(1, 0.0, 9.0, message("a", "q")),
        span(2, "invoke_agent", 0.0, 9.0, usage("m", 300, 90))
            .with(json!({"gen_ai.operation.name": "invoke_agent"}))
            .under(1),
        span(3, "step", 1.0, 3.0, json!({})).under(2),
        span(4, "chat", 1.0, 3.0, usage("m", 100, 30)).under(3),
        span(5, "chat", 1.0, 3.0, usage("m", 100, 30)).under(3),
        span(6, "chat", 4.0, 5.0, usage("m", 100, 30)).under(2),
    ]);
    assert_eq!(rig.lines("SELECT count(*) AS n, sum(input_tokens) FROM llm_calls WHERE job_id = 'a'"), ["3 300"]);
    assert_eq!(rig.lines("SELECT input_tokens, output_tokens, llm_empty, cost_usd FROM jobs"), ["300 90 false null"]);
}

#[test]
fn cost_counts_cached_tokens_at_their_rates_and_is_unknown_without_a_price() {
    let cached =
        json!({"gen_ai.usage.cache_read.input_tokens": 600_000, "gen_ai.usage.cache_creation.input_tokens": 100_000});
    let by_hand = json!({
        "llm.model": "own", "llm.input_tokens": 1_000_000, "llm.output_tokens": 100_000,
        "llm.cached_tokens": 600_000, "llm.cache_write_tokens": 100_000,
    });
    let mut rig = joined_under(
        "[prices]\nown = { input = 2, output = 10, cached = 0.5, cache_write = 4 }",
        &[
            span(1, "chat", 0.0, 1.0, usage("own", 1_000_000, 100_000)).with(cached),
            span(2, "chat", 2.0, 3.0, usage("gpt-4o-mini-2024-07-18", 1_000_000, 1_000_000)),
            span(3, "chat", 4.0, 5.0, usage("unheard-of", 10, 10)),
            span(4, "llm.ask", 6.0, 7.0, by_hand),
        ],
    );
    assert_eq!(
        rig.lines("SELECT cost_usd, job_key FROM llm_calls ORDER BY time"),
        ["2.3 null", "0.75 null", "null null", "2.3 null"]
    );
}

#[test]
fn a_missing_reply_is_not_empty_when_content_is_not_captured() {
    let role_only = json!({"gen_ai.request.model": "m", "gen_ai.completion.0.role": "assistant"});
    let mut rig = joined(&[
        span(1, "openai.chat", 0.0, 1.0, role_only.clone()),
        span(2, "openai.chat", 2.0, 3.0, role_only).with(json!({"gen_ai.prompt.0.content": "Hello"})),
        span(3, "chat", 4.0, 5.0, usage("m", 10, 5))
            .with(json!({"gen_ai.output.messages": r#"[{"parts":[{"type":"text","cont"#})),
    ]);
    assert_eq!(rig.lines("SELECT is_empty FROM llm_calls ORDER BY time"), ["null", "true", "null"]);
}
