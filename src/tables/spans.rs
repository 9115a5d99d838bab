use super::{Shared, table};
use crate::ids::{JobKey, SpanId, TraceId};
use crate::time::Timestamp;

table! {
    /// One kept span, whole.
    SpanRow, SpansBuilder {
        /// The span's start.
        time: Timestamp,
        /// When it arrived.
        observed_at: Timestamp,
        /// 32 hex digits.
        trace_id: TraceId,
        /// 16 hex digits.
        span_id: SpanId,
        /// NULL for a root span.
        parent_span_id: Option<SpanId>,
        /// The span's name.
        name: &'a str,
        /// `internal`, `server`, `client`, `producer`, `consumer` or `unspecified`.
        kind: &'a str,
        /// The resource's `service.name`.
        service: Option<&'a str>,
        /// The resource's `deployment.environment.name`.
        environment: Option<&'a str>,
        /// Named by the ingest token, else `default`.
        application: &'a str,
        /// Its length, to the nanosecond.
        duration_ms: f64,
        /// `unset`, `ok` or `error`.
        status: &'a str,
        /// The status's description.
        status_message: Option<&'a str>,
        /// A JSON object. Read one with `attributes['llm.model']`.
        attributes: &'a str,
        /// The resource's attributes, as a JSON object.
        resource: Shared<'a>,
        /// A JSON object with the instrumentation's `name`, `version` and `attributes`.
        scope: Shared<'a>,
        /// A JSON array of objects with `time`, `name` and `attributes`.
        events: &'a str,
        /// A JSON array of objects with `trace_id`, `span_id` and `attributes`.
        links: &'a str,
        /// The W3C `tracestate`, as received.
        trace_state: Option<&'a str>,
        /// The span's flags, as received.
        flags: i64,
        /// The attributes, events and links that the sender says it dropped.
        dropped: i64,
        /// The job that it dispatched, or of the nearest attempt at or above it.
        job_key: Option<JobKey>,
        /// How many spans it stands for.
        sample_weight: f64,
    }
}
