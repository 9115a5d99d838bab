-- The jobs with one of the framework's ids, at any time.
-- @param id The id.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
SELECT
    time, job_key, job_id, queue, job_name, state, cause, attempts,
    wait_ms, wait_exact, exec_ms, input_tokens, cost_usd, silent_empty
FROM jobs
WHERE job_id = $id
    AND ($environment IS NULL OR environment = $environment)
    AND ($application IS NULL OR application = $application)
ORDER BY time DESC
LIMIT 100
