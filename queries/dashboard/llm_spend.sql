-- LLM cost and tokens over time.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param step_ms = 60000 The width of a time bucket.
-- @param queue = null Only this queue.
-- @param by = "model" Or `queue` or `job_name`.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
SELECT
    date_bin(($step_ms || ' milliseconds')::interval, time) AS bucket,
    CASE WHEN $by = 'queue' THEN queue WHEN $by = 'job_name' THEN job_name ELSE model END AS name,
    sum(cost_usd) AS cost_usd,
    sum(input_tokens + coalesce(output_tokens, 0)) AS tokens
FROM llm_calls
WHERE time >= $from AND time < $to
    AND ($queue IS NULL OR queue = $queue)
    AND ($environment IS NULL OR environment = $environment)
    AND ($application IS NULL OR application = $application)
GROUP BY bucket, name
ORDER BY bucket, name
