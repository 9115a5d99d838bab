-- Jobs whose successful runs come close to their time limit.
-- @param from The earliest arrival to look at.
SELECT * FROM (
    SELECT queue, job_name, framework,
           last_value(timeout_ms ORDER BY time) AS timeout_ms,
           count(*) FILTER (WHERE outcome = 'succeeded') AS runs,
           approx_percentile_cont(CASE WHEN outcome = 'succeeded' THEN exec_ms END, 0.99) AS p99_ms,
           count(*) FILTER (WHERE cause = 'job_timeout') AS timeouts,
           max(observed_at) AS last_seen
    FROM attempts
    WHERE observed_at >= $from AND timeout_ms > 0 AND NOT leaked
    GROUP BY queue, job_name, framework
)
WHERE runs >= 20 AND p99_ms >= 0.8 * timeout_ms
ORDER BY p99_ms / timeout_ms DESC, queue, job_name
