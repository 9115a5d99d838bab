-- The first jobs dispatched in a trace.
-- @param trace_id The trace.
-- @param limit = 200 At most this many.
SELECT
    time, job_key, job_id, queue, job_name, state, cause, attempts,
    wait_ms, wait_exact, exec_ms, input_tokens, cost_usd, silent_empty
FROM jobs
WHERE trace_id = $trace_id
ORDER BY time
LIMIT $limit
