use super::{Cause, Outcome, table};
use crate::ids::{JobKey, SpanId, TraceId};
use crate::time::Timestamp;

table! {
    /// One run of a job.
    AttemptRow, AttemptsBuilder {
        /// The attempt's end, or the best estimate of that.
        time: Timestamp,
        /// When the row last gained evidence.
        observed_at: Timestamp,
        /// Joins to `jobs`, `llm_calls` and `spans`.
        job_key: JobKey,
        /// The framework's own id.
        job_id: &'a str,
        /// Without prefixes such as `queues:`. A sync job has the producer's queue.
        queue: Option<&'a str>,
        /// The job's class or task.
        job_name: Option<&'a str>,
        /// Such as `laravel`, `celery` or `bullmq`.
        framework: &'a str,
        /// Named by the ingest token, else `default`.
        application: &'a str,
        /// The resource's `deployment.environment.name`.
        environment: Option<&'a str>,
        /// The worker's `service.name`.
        service: Option<&'a str>,
        /// The worker's `service.version`.
        service_version: Option<&'a str>,
        /// The process that ran it: `host:pid`, or `service.instance.id`.
        worker: Option<&'a str>,
        /// From 1, in order of start, also across a manual retry.
        attempt: i64,
        /// The producer span's end; for a retry, when it was put back.
        queued_at: Option<Timestamp>,
        /// When a worker picked it up.
        started_at: Option<Timestamp>,
        /// When it ended.
        ended_at: Option<Timestamp>,
        /// When its own span arrived.
        reported_at: Option<Timestamp>,
        /// `started_at - queued_at`, as observed.
        gap_ms: Option<f64>,
        /// The part of the gap that was asked for (delay, backoff). NULL when the telemetry does not tell.
        delay_ms: Option<f64>,
        /// Time due but not yet picked up, never negative. NULL for a retry whose backoff is unknown.
        wait_ms: Option<f64>,
        /// True when the due time is known or a delay is ruled out. Otherwise `wait_ms` is an upper bound.
        wait_exact: bool,
        /// Run time.
        exec_ms: Option<f64>,
        /// The job's time limit, where it is sent.
        timeout_ms: Option<f64>,
        /// `succeeded`, `failed`, `released` (put back on purpose) or `lost` (it ran and never said how it ended).
        outcome: Outcome,
        /// Why it did not succeed, the first that fits: `job_timeout`, `call_timeout`, `rate_limit`,
        /// `empty_response`, `malformed_response`, `max_attempts`, `exception`. NULL if unknown.
        cause: Option<Cause>,
        /// True for either timeout, false on success or another known cause, else NULL.
        timed_out: Option<bool>,
        /// The attempt's own span never arrived.
        inferred: bool,
        /// False when the framework gave the job up without running it. Leave such rows out of latency figures.
        handler_ran: bool,
        /// It started while an earlier attempt of the same job was still running.
        overlapped: bool,
        /// How long before its producer span began it started, which only clocks that disagree can cause. Else NULL.
        skew_ms: Option<f64>,
        /// Its span was left open and ended late by another job, or hangs under another job's span.
        leaked: bool,
        /// The exception's class.
        error_type: Option<&'a str>,
        /// The exception's message, cut at 1,000 bytes.
        error_message: Option<&'a str>,
        /// The model of its last LLM call.
        model: Option<&'a str>,
        /// An LLM reply in it was empty. NULL without a reply, or when that cannot be seen.
        llm_empty: Option<bool>,
        /// Cached ones included, each call counted once. NULL if a reply's count is unknown.
        input_tokens: Option<i64>,
        /// Reasoning included, each call counted once. NULL if a reply's count is unknown.
        output_tokens: Option<i64>,
        /// NULL if a reply's count or price is unknown.
        cost_usd: Option<f64>,
        /// The trace of its span.
        trace_id: Option<TraceId>,
        /// Its span.
        span_id: Option<SpanId>,
        /// What made the job's spans, such as `keepsuit`, `keepsuit+provider`, `laravel-auto`, `celery` or `bullmq`.
        instrumentation: &'a str,
        /// It came by `queuelens import`, so it raises no alert.
        imported: bool,
    }
}
