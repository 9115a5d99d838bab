-- One queue's wait, run time and outcomes over time. An attempt counts when it ends.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param step_ms = 60000 The width of a time bucket.
-- @param queue The queue.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
SELECT
    date_bin(($step_ms || ' milliseconds')::interval, time) AS bucket,
    quantile(sketch(wait_ms) FILTER (WHERE handler_ran), 0.5) AS wait_p50_ms,
    quantile(sketch(wait_ms) FILTER (WHERE handler_ran), 0.95) AS wait_p95_ms,
    quantile(sketch(exec_ms) FILTER (WHERE handler_ran), 0.5) AS exec_p50_ms,
    quantile(sketch(exec_ms) FILTER (WHERE handler_ran), 0.95) AS exec_p95_ms,
    sum(wait_ms) AS wait_total_ms,
    count(*) AS attempts,
    count(*) FILTER (WHERE outcome = 'succeeded') AS succeeded,
    count(*) FILTER (WHERE outcome = 'released') AS released,
    count(*) FILTER (WHERE outcome = 'failed') AS failed,
    count(*) FILTER (WHERE outcome = 'lost') AS lost
FROM attempts
WHERE time >= $from AND time < $to AND queue = $queue
    AND ($environment IS NULL OR environment = $environment)
    AND ($application IS NULL OR application = $application)
GROUP BY bucket
ORDER BY bucket
