-- Each queue's wait and run time, minute by minute. Ctrl+Enter runs it.
SELECT
    date_bin(interval '1 minute', time) AS minute,
    queue,
    quantile(sketch(wait_ms), 0.95) AS wait_p95_ms,
    quantile(sketch(exec_ms), 0.95) AS exec_p95_ms
FROM attempts
WHERE time > now() - interval '1 hour' AND handler_ran
GROUP BY minute, queue
ORDER BY minute DESC, queue
