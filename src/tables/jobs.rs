use super::{Cause, Dispatch, JobState, KeepReason, table};
use crate::ids::{JobKey, TraceId};
use crate::time::Timestamp;

table! {
    /// One job, from its dispatch on.
    JobRow, JobsBuilder {
        /// The dispatch, else the first start.
        time: Timestamp,
        /// When the row last gained evidence.
        observed_at: Timestamp,
        /// A digest of application, environment, framework and id. Joins to the other tables.
        job_key: JobKey,
        /// The framework's own id, else the producer span's.
        job_id: &'a str,
        /// Without prefixes such as `queues:`.
        queue: Option<&'a str>,
        /// The job's class or task.
        job_name: Option<&'a str>,
        /// Such as `laravel`, `celery` or `bullmq`.
        framework: &'a str,
        /// Named by the ingest token, else `default`.
        application: &'a str,
        /// The resource's `deployment.environment.name`.
        environment: Option<&'a str>,
        /// The `service.name` of the last worker, else of the producer.
        service: Option<&'a str>,
        /// That service's `service.version`.
        service_version: Option<&'a str>,
        /// `queued` (no attempt reported), `retrying`, `succeeded`, `failed` or `unknown` (it vanished).
        state: JobState,
        /// Its rows in `attempts`.
        attempts: i64,
        /// The producer span's end.
        queued_at: Option<Timestamp>,
        /// When an unfinished job's next attempt is due. NULL when a delay can be neither seen nor ruled out.
        due_at: Option<Timestamp>,
        /// The first attempt's start.
        started_at: Option<Timestamp>,
        /// When it succeeded, or failed for good.
        finished_at: Option<Timestamp>,
        /// The first attempt's wait.
        wait_ms: Option<f64>,
        /// False when `wait_ms` is only an upper bound.
        wait_exact: bool,
        /// The sum over its attempts. NULL if one's run time is unknown.
        exec_ms: Option<f64>,
        /// From queued to finished.
        total_ms: Option<f64>,
        /// The job's time limit, where it is sent.
        timeout_ms: Option<f64>,
        /// The last attempt's cause.
        cause: Option<Cause>,
        /// The last attempt's `timed_out`.
        timed_out: Option<bool>,
        /// The job whose attempt dispatched this one.
        parent_job_id: Option<&'a str>,
        /// That job's key.
        parent_job_key: Option<JobKey>,
        /// The job that Horizon copied to make this one.
        retry_of: Option<&'a str>,
        /// An LLM reply in any attempt was empty.
        llm_empty: Option<bool>,
        /// An LLM reply in the attempt that succeeded was empty.
        silent_empty: Option<bool>,
        /// The sum over its attempts. NULL if a reply's count is unknown.
        input_tokens: Option<i64>,
        /// The sum over its attempts. NULL if a reply's count is unknown.
        output_tokens: Option<i64>,
        /// The sum over its attempts. NULL if a reply's count or price is unknown.
        cost_usd: Option<f64>,
        /// The trace of its dispatch, else of its first attempt.
        trace_id: TraceId,
        /// Its producer span: `traced`, `untraced` (the job carried no context) or `missing` (it never arrived).
        dispatch: Dispatch,
        /// Why its spans were kept: `timed_out`, `failed`, `lost`, `empty`, `over_promise`, `slow`, `costly`,
        /// `attribute`, `rare` or `sampled`. Else NULL.
        kept: Option<KeepReason>,
        /// How many jobs its kept spans stand for.
        sample_weight: Option<f64>,
        /// What made the job's spans, such as `keepsuit`, `keepsuit+provider`, `laravel-auto`, `celery` or `bullmq`.
        instrumentation: &'a str,
        /// It came by `queuelens import`, so it raises no alert.
        imported: bool,
    }
}
