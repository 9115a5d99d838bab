-- Is each queue slow because its jobs wait, or because they run long?
-- @param since = "1 day" How far back to look.
-- @param queue = null Only this queue.
SELECT
  queue,
  count(*) AS attempts,
  round(quantile(sketch(wait_ms), 0.5), 1) AS p50_wait_ms,
  round(quantile(sketch(wait_ms), 0.95), 1) AS p95_wait_ms,
  round(quantile(sketch(exec_ms), 0.5), 1) AS p50_exec_ms,
  round(quantile(sketch(exec_ms), 0.95), 1) AS p95_exec_ms,
  CASE avg(wait_ms) > avg(exec_ms) WHEN true THEN 'waiting' WHEN false THEN 'running' END AS mostly,
  round(avg(wait_ms) / nullif(avg(wait_ms) + avg(exec_ms), 0), 3) AS waiting_share,
  -- NULL where the config makes no promise.
  sum((wait_ms > max_wait_ms(queue, job_name))::int) AS over_promise,
  count(*) FILTER (WHERE NOT wait_exact OR wait_ms IS NULL) AS inexact_waits
FROM attempts
WHERE time > now() - $since::interval
  AND ($queue IS NULL OR queue = $queue::text)
  AND handler_ran
GROUP BY queue
ORDER BY p95_wait_ms DESC NULLS LAST, queue
