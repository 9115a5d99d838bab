-- One job's kept spans, with those of the request that dispatched it.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param job_key The job.
-- @param trace_id The trace of its dispatch.
-- @param limit = 1000 At most this many.
SELECT
    time, trace_id, span_id, parent_span_id, name, kind, service, duration_ms, status, status_message,
    attributes, events, job_key
FROM spans
WHERE time >= $from AND time < $to AND (job_key = $job_key OR (trace_id = $trace_id AND job_key IS NULL))
ORDER BY job_key NULLS LAST, time
LIMIT $limit
