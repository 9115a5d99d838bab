//! What really happened. As JSON it has the fields of the Laravel recordings' `truth.jsonl`, and some more.

use serde::{Serialize, Serializer};

use crate::ids::{SpanId, TraceId};
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct JobTruth {
    #[serde(rename = "uuid")]
    pub id: String,
    pub class: String,
    pub queue: String,
    /// The job before it in a chain.
    pub parent_job: Option<String>,
    #[serde(rename = "created_unix_nano", serialize_with = "nanos")]
    pub created_at: Timestamp,
    /// The end of its producer span.
    #[serde(rename = "dispatch_unix_nano", serialize_with = "nanos")]
    pub queued_at: Timestamp,
    #[serde(rename = "intended_delay_s")]
    pub delay_s: u64,
    #[serde(rename = "final")]
    pub fate: Fate,
    pub attempts: Vec<AttemptTruth>,
    #[serde(serialize_with = "trace_id")]
    pub trace_id: TraceId,
    /// Its producer, its attempts and their children, as far as they were sent. The spans that dispatch the next job
    /// of a chain are that job's.
    #[serde(serialize_with = "span_ids")]
    pub spans: Vec<SpanId>,
    /// The Redis command beside its producer, if that was sent.
    #[serde(serialize_with = "span_ids")]
    pub push_spans: Vec<SpanId>,
    /// The request or command that dispatched it, which it shares with that one's other jobs.
    #[serde(serialize_with = "span_ids")]
    pub request_spans: Vec<SpanId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Succeeded,
    Failed,
    NeverStarted,
    /// Its queue stalled for good before a retry.
    Unfinished,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AttemptTruth {
    #[serde(rename = "attempt")]
    pub number: u32,
    pub pid: u32,
    #[serde(rename = "start_unix_nano", serialize_with = "nanos")]
    pub started_at: Timestamp,
    #[serde(rename = "end_unix_nano", serialize_with = "nanos")]
    pub ended_at: Timestamp,
    /// From when it was due to its start.
    pub wait_ms: f64,
    #[serde(rename = "outcome")]
    pub ending: Ending,
    /// Laravel gave the job up in this attempt.
    pub job_failed: bool,
    pub handler_ran: bool,
    /// Whether its own span was sent.
    pub reported: bool,
    pub exception: Option<&'static str>,
    pub retry_delay_s: Option<u64>,
    pub llm_model: Option<&'static str>,
    pub llm_empty: Option<bool>,
    pub llm_input_tokens: Option<i64>,
    pub llm_output_tokens: Option<i64>,
    pub llm_error: Option<LlmError>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    Released,
    Exception,
    Timeout,
    Killed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum LlmError {
    #[serde(rename = "http_timeout")]
    Timeout,
    #[serde(rename = "http_429")]
    RateLimit,
}

fn nanos<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_i64(time.0)
}

fn trace_id<S: Serializer>(id: &TraceId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&hex::encode(id.0))
}

fn span_ids<S: Serializer>(ids: &[SpanId], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(ids.iter().map(|id| hex::encode(id.0)))
}
