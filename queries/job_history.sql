-- What happened to one job, attempt by attempt?
-- @param job_id The framework's own id.
SELECT queue, job_name, attempt, started_at, delay_ms, wait_ms, exec_ms, outcome, cause, error_type, worker, trace_id
FROM attempts
WHERE job_id = $job_id::text
ORDER BY job_key, attempt
