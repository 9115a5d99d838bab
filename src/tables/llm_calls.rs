use super::{Cause, Outcome, table};
use crate::ids::{JobKey, SpanId, TraceId};
use crate::time::Timestamp;

table! {
    /// One real call to a model, in a job or not.
    LlmCallRow, LlmCallsBuilder {
        /// The call's end.
        time: Timestamp,
        /// When the row last gained evidence.
        observed_at: Timestamp,
        /// Its job. NULL outside a job, and until the attempt is reported.
        job_key: Option<JobKey>,
        /// The framework's own id.
        job_id: Option<&'a str>,
        /// Its job's queue.
        queue: Option<&'a str>,
        /// Its job's class or task.
        job_name: Option<&'a str>,
        /// The attempt that made it.
        attempt: Option<i64>,
        /// How that attempt ended.
        attempt_outcome: Option<Outcome>,
        /// Named by the ingest token, else `default`.
        application: &'a str,
        /// The resource's `deployment.environment.name`.
        environment: Option<&'a str>,
        /// The caller's `service.name`.
        service: Option<&'a str>,
        /// In lower case, such as `openai` or `anthropic`.
        provider: Option<&'a str>,
        /// The model that answered, else the one asked for.
        model: Option<&'a str>,
        /// `chat` or `embeddings`.
        operation: &'a str,
        /// When it began. NULL when only the job's span tells of it.
        started_at: Option<Timestamp>,
        /// How long it took. NULL when only the job's span tells of it.
        duration_ms: Option<f64>,
        /// Cached ones included.
        input_tokens: Option<i64>,
        /// Reasoning included.
        output_tokens: Option<i64>,
        /// Input tokens read from the provider's cache.
        cached_tokens: Option<i64>,
        /// Input tokens written to the provider's cache.
        cache_write_tokens: Option<i64>,
        /// Output tokens spent on reasoning.
        reasoning_tokens: Option<i64>,
        /// NULL when the tokens or the model's price are unknown.
        cost_usd: Option<f64>,
        /// As the instrumentation words it.
        finish_reason: Option<&'a str>,
        /// The reply had no text and no tool call. NULL without a reply, or when that cannot be seen.
        is_empty: Option<bool>,
        /// The span's `idempotency_key`.
        idempotency_key: Option<&'a str>,
        /// The provider's id of the reply.
        response_id: Option<&'a str>,
        /// Why it failed: `call_timeout`, `rate_limit` and so on, as in `attempts`. NULL if it did not.
        cause: Option<Cause>,
        /// The error's class.
        error_type: Option<&'a str>,
        /// The error's message, cut at 1,000 bytes.
        error_message: Option<&'a str>,
        /// The trace of its span.
        trace_id: TraceId,
        /// Its span; the innermost, where several instrumentations saw it.
        span_id: SpanId,
        /// It came by `queuelens import`, so it raises no alert.
        imported: bool,
    }
}
