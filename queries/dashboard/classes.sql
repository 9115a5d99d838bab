-- One queue's job classes, by the worker time that they took.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param queue The queue.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
SELECT
    job_name,
    count(*) AS attempts,
    quantile(sketch(wait_ms) FILTER (WHERE handler_ran), 0.95) AS wait_p95_ms,
    quantile(sketch(exec_ms) FILTER (WHERE handler_ran), 0.5) AS exec_p50_ms,
    quantile(sketch(exec_ms) FILTER (WHERE handler_ran), 0.95) AS exec_p95_ms,
    sum(exec_ms) AS exec_total_ms,
    count(wait_ms) FILTER (WHERE handler_ran AND NOT wait_exact) AS inexact_waits,
    count(*) FILTER (WHERE outcome IN ('failed', 'lost')) AS failures
FROM attempts
WHERE time >= $from AND time < $to AND queue = $queue
    AND ($environment IS NULL OR environment = $environment)
    AND ($application IS NULL OR application = $application)
GROUP BY job_name
ORDER BY exec_total_ms DESC NULLS LAST, job_name
