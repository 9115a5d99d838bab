-- Each queue's attempts, wait beside run time, failures and promise.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param queue = null Only this queue.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
SELECT
    queue,
    count(*) AS attempts,
    quantile(sketch(wait_ms) FILTER (WHERE handler_ran), 0.5) AS wait_p50_ms,
    quantile(sketch(wait_ms) FILTER (WHERE handler_ran), 0.95) AS wait_p95_ms,
    quantile(sketch(wait_ms) FILTER (WHERE handler_ran), 0.99) AS wait_p99_ms,
    quantile(sketch(exec_ms) FILTER (WHERE handler_ran), 0.5) AS exec_p50_ms,
    quantile(sketch(exec_ms) FILTER (WHERE handler_ran), 0.95) AS exec_p95_ms,
    quantile(sketch(exec_ms) FILTER (WHERE handler_ran), 0.99) AS exec_p99_ms,
    sum(wait_ms) FILTER (WHERE handler_ran) AS wait_total_ms,
    sum(exec_ms) FILTER (WHERE handler_ran) AS exec_total_ms,
    count(wait_ms) FILTER (WHERE handler_ran AND NOT wait_exact) AS inexact_waits,
    count(*) FILTER (WHERE failed) AS failures,
    count(*) FILTER (WHERE timed_out) AS timeouts,
    count(*) FILTER (WHERE failed AND timed_out IS NULL) AS unexplained,
    count(llm_empty) AS replies_seen,
    count(*) FILTER (WHERE llm_empty) AS empty_replies,
    min(promise_ms) AS promise_ms,
    count(late) AS promised,
    count(*) FILTER (WHERE late) AS late,
    count(*) FILTER (WHERE late AND wait_exact) AS surely_late,
    -- Each is a list of values, every one followed by its count.
    CASE WHEN $queue IS NOT NULL THEN sketch(wait_ms) FILTER (WHERE handler_ran) END AS waits,
    CASE WHEN $queue IS NOT NULL THEN sketch(exec_ms) FILTER (WHERE handler_ran) END AS run_times
FROM (
    SELECT
        queue, wait_ms, wait_exact, exec_ms, handler_ran, timed_out, llm_empty,
        outcome IN ('failed', 'lost') AS failed,
        max_wait_ms(queue, job_name) AS promise_ms,
        CASE WHEN handler_ran THEN wait_ms > max_wait_ms(queue, job_name) END AS late
    FROM attempts
    WHERE time >= $from AND time < $to
        AND ($queue IS NULL OR queue = $queue)
        AND ($environment IS NULL OR environment = $environment)
        AND ($application IS NULL OR application = $application)
)
GROUP BY queue
ORDER BY attempts DESC, queue
