-- Idempotency keys that were answered more than once, by the cost of the later replies. Each row has the totals.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param queue = null Only this queue.
-- @param limit = 50 At most this many keys.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
WITH replies AS (
    SELECT idempotency_key, application, environment, time, cost_usd, job_key, job_name
    FROM llm_calls
    WHERE time >= $from AND time < $to AND idempotency_key IS NOT NULL AND (cause IS NULL OR input_tokens > 0)
        AND ($queue IS NULL OR queue = $queue)
        AND ($environment IS NULL OR environment = $environment)
        AND ($application IS NULL OR application = $application)
),
-- Few keys repeat, so finding them first is quicker than summing up every key.
suspects AS (
    SELECT idempotency_key FROM replies GROUP BY idempotency_key HAVING count(*) > 1
),
repeats AS (
    SELECT
        idempotency_key,
        count(*) AS replies,
        sum(cost_usd) - first_value(cost_usd ORDER BY time) AS repeat_cost_usd,
        last_value(job_key ORDER BY time) AS job_key,
        last_value(job_name ORDER BY time) AS job_name
    FROM suspects
    JOIN replies USING (idempotency_key)
    GROUP BY application, environment, idempotency_key
    HAVING count(*) > 1
)
SELECT
    *,
    count(*) OVER () AS all_keys,
    count(repeat_cost_usd) OVER () AS priced_keys,
    sum(repeat_cost_usd) OVER () AS all_repeat_cost_usd
FROM repeats
ORDER BY repeat_cost_usd DESC NULLS LAST, idempotency_key
LIMIT $limit
