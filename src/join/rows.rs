//! A timeline as rows of `jobs`, `attempts` and `llm_calls`.

use super::calls::{RealCall, real_calls};
use super::evidence::{Evidence, Item};
use super::jobs::Fate;
use super::output::Facts;
use super::timeline::{Attempt, Timeline};
use crate::config::prices::PricesConfig;
use crate::dialects::signal::Name;
use crate::tables::{AttemptRow, JobRow, JobState, LlmCallRow, Outcome};

pub fn write(
    evidence: &Evidence,
    timeline: Option<&Timeline<'_>>,
    fate: Fate,
    prices: &PricesConfig,
    facts: &mut Facts,
) {
    let attempts = timeline.map_or(&[][..], |timeline| &timeline.attempts);
    if let Some(timeline) = timeline {
        facts.jobs.push(&job_row(timeline, fate));
        for (attempt, number) in attempts.iter().zip(1..) {
            facts.attempts.push(&attempt_row(timeline, attempt, number));
            for call in &attempt.calls {
                facts.calls.push(&LlmCallRow {
                    job_key: Some(timeline.key),
                    job_id: Some(&timeline.identity.id),
                    queue: queue(timeline, attempt),
                    job_name: timeline.name,
                    attempt: Some(number),
                    attempt_outcome: Some(attempt.step.outcome),
                    ..call_row(call)
                });
            }
        }
    }
    // The calls that are no attempt's: strays, and those under a span that an attempt left open.
    for under in evidence.below.chunk_by(|a, b| a.anchor == b.anchor) {
        let step = attempts.iter().map(|attempt| &attempt.step).find(|step| step.span == Some(under[0].anchor));
        if step.is_none_or(|step| step.left_open) {
            let loose = under.iter().filter(
                |below| matches!(&below.item, Item::Call(call, _) if step.is_none_or(|step| call.start > step.ended)),
            );
            real_calls(loose, None, prices).iter().for_each(|call| facts.calls.push(&call_row(call)));
        }
    }
}

pub fn queue<'a>(timeline: &Timeline<'a>, attempt: &Attempt<'a>) -> Option<&'a str> {
    attempt.step.run().and_then(|run| run.queue.as_deref()).or(timeline.queue)
}

fn instrumentation<'a>(timeline: &Timeline<'a>) -> &'a str {
    let of_run =
        timeline.attempts.iter().rev().find_map(|attempt| attempt.step.run()).map(|run| &run.what.instrumentation);
    of_run.or(timeline.dispatch.map(|dispatch| &dispatch.what.instrumentation)).unwrap_or(&timeline.identity.framework)
}

fn job_row<'a>(timeline: &'a Timeline<'_>, fate: Fate) -> JobRow<'a> {
    let Timeline { evidence, attempts, arrival, totals, .. } = timeline;
    let (first, last) = (attempts.first(), attempts.last());
    let started_at = first.and_then(|first| first.step.started());
    let finished = matches!(timeline.state, JobState::Succeeded | JobState::Failed);
    let finished_at = last.and_then(|last| last.step.ended).filter(|_| finished);
    let first_sign = || attempts.iter().map(|attempt| attempt.step.started().unwrap_or(attempt.step.time)).next();
    let arrivals = attempts.iter().map(|attempt| attempt.step.observed_at);
    let arrivals = arrivals.chain(timeline.dispatch.map(|dispatch| dispatch.arrival.at)).chain(evidence.vanished_at);
    let kept = if let Fate::Kept(reason, weight) = fate { Some((reason, weight)) } else { None };
    JobRow {
        time: timeline.queued_at.or_else(first_sign).unwrap_or(arrival.at),
        observed_at: arrivals.max().unwrap_or(arrival.at),
        job_key: timeline.key,
        job_id: &timeline.identity.id,
        queue: timeline.queue,
        job_name: timeline.name,
        framework: &timeline.identity.framework,
        application: &arrival.sender.application,
        environment: arrival.sender.environment.as_deref(),
        service: arrival.sender.service.as_deref(),
        service_version: arrival.sender.version.as_deref(),
        state: timeline.state,
        attempts: attempts.len() as i64,
        queued_at: timeline.queued_at,
        due_at: timeline.due_at,
        started_at,
        finished_at,
        wait_ms: first.and_then(|first| first.wait_ms),
        wait_exact: first.is_some_and(|first| first.wait_ms.is_some() && first.due_at.is_some()),
        exec_ms: first.and_then(|_| attempts.iter().map(|attempt| attempt.exec_ms).sum()),
        total_ms: finished_at.zip(timeline.queued_at).map(|(end, start)| end.millis_since(start).max(0.0)),
        timeout_ms: timeline.timeout_ms,
        cause: last.and_then(|last| last.cause),
        timed_out: last.and_then(Attempt::timed_out),
        parent_job_id: evidence.parent.as_ref().map(|parent| parent.0.as_str()),
        parent_job_key: evidence.parent.as_ref().map(|parent| parent.1),
        retry_of: evidence.retry_of.as_deref().filter(|_| timeline.dispatch.is_none()),
        llm_empty: totals.empty,
        silent_empty: match last {
            Some(last) if last.step.outcome == Outcome::Succeeded => last.totals.empty,
            _ => totals.empty.map(|_| false),
        },
        input_tokens: totals.input,
        output_tokens: totals.output,
        cost_usd: totals.cost,
        trace_id: timeline.trace,
        dispatch: timeline.dispatch_trace(),
        kept: kept.map(|(reason, _)| reason),
        sample_weight: kept.map(|(_, weight)| weight),
        instrumentation: instrumentation(timeline),
        imported: arrival.imported,
    }
}

fn attempt_row<'a, 'e>(timeline: &'a Timeline<'e>, attempt: &'a Attempt<'e>, number: i64) -> AttemptRow<'a> {
    let (step, run) = (&attempt.step, attempt.step.run());
    let job_sender = &timeline.arrival.sender;
    let worker = step.arrival.map(|arrival| &arrival.sender);
    let gap_ms = step.started().zip(attempt.queued_at).map(|(start, queued_at)| start.millis_since(queued_at));
    let asked_ms = attempt.due_at.zip(attempt.queued_at).map(|(due_at, queued_at)| due_at.millis_since(queued_at));
    AttemptRow {
        time: step.time,
        observed_at: attempt.dispatch.map_or(step.observed_at, |dispatch| dispatch.arrival.at.max(step.observed_at)),
        job_key: timeline.key,
        job_id: &timeline.identity.id,
        queue: queue(timeline, attempt),
        job_name: timeline.name,
        framework: &timeline.identity.framework,
        application: &job_sender.application,
        environment: job_sender.environment.as_deref(),
        service: worker.and_then(|worker| worker.service.as_deref()),
        service_version: worker.and_then(|worker| worker.version.as_deref()),
        worker: worker.and_then(|worker| worker.worker.as_deref()),
        attempt: number,
        queued_at: attempt.queued_at,
        started_at: step.started(),
        ended_at: step.ended,
        reported_at: run.map(|run| run.arrival.at),
        gap_ms,
        delay_ms: asked_ms.map(|asked| gap_ms.map_or(asked, |gap| asked.min(gap.max(0.0)))),
        wait_ms: attempt.wait_ms,
        wait_exact: attempt.wait_ms.is_some() && attempt.due_at.is_some(),
        exec_ms: attempt.exec_ms,
        timeout_ms: run.and_then(|run| run.timeout_ms).or(timeline.timeout_ms),
        outcome: step.outcome,
        cause: attempt.cause,
        timed_out: attempt.timed_out(),
        inferred: run.is_none(),
        handler_ran: attempt.handler_ran(),
        overlapped: attempt.overlapped,
        skew_ms: attempt.skew_ms(),
        leaked: run.is_some() && (step.left_open || timeline.evidence.under_leak),
        error_type: attempt.error().and_then(|error| error.class.as_deref()),
        error_message: attempt.error().and_then(|error| error.message.as_deref()),
        model: attempt.calls.last().and_then(|last| last.call.model.as_deref()),
        llm_empty: attempt.totals.empty,
        input_tokens: attempt.totals.input,
        output_tokens: attempt.totals.output,
        cost_usd: attempt.totals.cost,
        trace_id: step.span.map(|span| span.trace),
        span_id: step.span.map(|span| span.span),
        instrumentation: run.map_or(instrumentation(timeline), |run| &run.what.instrumentation),
        imported: step.arrival.unwrap_or(timeline.arrival).imported,
    }
}

fn call_row<'a>(real: &'a RealCall<'a>) -> LlmCallRow<'a> {
    let (call, sender) = (&real.call, &real.arrival.sender);
    let of_error = |part: fn(&'a crate::dialects::Error) -> &'a Option<Name>| part(call.error.as_deref()?).as_deref();
    LlmCallRow {
        time: call.end,
        observed_at: real.observed_at,
        job_key: None,
        job_id: None,
        queue: None,
        job_name: None,
        attempt: None,
        attempt_outcome: None,
        application: &sender.application,
        environment: sender.environment.as_deref(),
        service: sender.service.as_deref(),
        provider: call.provider.as_deref(),
        model: call.model.as_deref(),
        operation: if call.embeddings { "embeddings" } else { "chat" },
        started_at: call.start,
        duration_ms: call.start.map(|start| call.end.millis_since(start)),
        input_tokens: call.usage.input.map(i64::from),
        output_tokens: call.usage.output.map(i64::from),
        cached_tokens: call.usage.cached.map(i64::from),
        cache_write_tokens: call.usage.cache_write.map(i64::from),
        reasoning_tokens: call.usage.reasoning.map(i64::from),
        cost_usd: real.cost,
        finish_reason: call.finish_reason.as_deref(),
        is_empty: call.is_empty(),
        idempotency_key: call.idempotency_key.as_deref(),
        response_id: call.response_id.as_deref(),
        cause: call.error.as_ref().map(|error| error.cause.unwrap_or(crate::tables::Cause::Exception)),
        error_type: of_error(|error| &error.class),
        error_message: of_error(|error| &error.message),
        trace_id: call.span.trace,
        span_id: call.span.span,
        imported: real.arrival.imported,
    }
}
