-- Which job classes run longest, and how much of the workers' time does each take?
-- @param since = "1 day" How far back to look.
-- @param queue = null Only this queue.
-- @param limit = 20 How many classes to show.
SELECT
  queue,
  job_name,
  count(*) AS attempts,
  round(quantile(sketch(exec_ms), 0.5), 1) AS p50_exec_ms,
  round(quantile(sketch(exec_ms), 0.95), 1) AS p95_exec_ms,
  round(max(exec_ms), 1) AS max_exec_ms,
  round(sum(exec_ms), 1) AS total_exec_ms
FROM attempts
WHERE time > now() - $since::interval
  AND ($queue IS NULL OR queue = $queue::text)
  AND handler_ran
GROUP BY queue, job_name
ORDER BY p95_exec_ms DESC NULLS LAST, queue, job_name
LIMIT $limit
