-- LLM calls, tokens and cost, with what went on empty replies, failed attempts and retries.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param queue = null Only this queue.
-- @param by = "model" Or `queue` or `job_name`.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
SELECT
    CASE WHEN $by = 'queue' THEN queue WHEN $by = 'job_name' THEN job_name ELSE model END AS name,
    count(*) AS calls,
    count(cause) AS errors,
    sum(input_tokens) AS input_tokens,
    sum(output_tokens) AS output_tokens,
    count(*) FILTER (WHERE cause IS NULL AND input_tokens IS NULL) AS uncounted,
    sum(cost_usd) AS cost_usd,
    count(*) FILTER (WHERE cause IS NULL AND cost_usd IS NULL) AS unpriced,
    count(is_empty) AS replies_seen,
    count(*) FILTER (WHERE is_empty) AS empty_replies,
    count(*) FILTER (WHERE is_empty AND attempt_outcome = 'succeeded') AS silent_empty,
    sum(CASE WHEN attempt_outcome <> 'succeeded' THEN cost_usd ELSE 0 * cost_usd END) AS failed_cost_usd,
    sum(CASE WHEN attempt > 1 THEN cost_usd ELSE 0 * cost_usd END) AS retry_cost_usd
FROM llm_calls
WHERE time >= $from AND time < $to
    AND ($queue IS NULL OR queue = $queue)
    AND ($environment IS NULL OR environment = $environment)
    AND ($application IS NULL OR application = $application)
GROUP BY name
ORDER BY calls DESC, name
