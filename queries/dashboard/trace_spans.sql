-- A trace's first kept spans.
-- @param trace_id The trace.
-- @param limit = 1000 At most this many.
SELECT
    time, trace_id, span_id, parent_span_id, name, kind, service, duration_ms, status, status_message,
    attributes, events, job_key
FROM spans
WHERE trace_id = $trace_id
ORDER BY time
LIMIT $limit
