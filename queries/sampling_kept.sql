-- Whose spans does sampling keep, does it lose any failure, and do the weights add up to the real number of jobs?
-- @param since = "1 day" How far back to look.
-- @param queue = null Only this queue.
SELECT
  queue,
  count(*) AS jobs,
  count(kept) AS kept,
  count(*) FILTER (WHERE kept = 'sampled') AS kept_by_chance,
  count(*) FILTER (WHERE state = 'failed') AS failed,
  count(kept) FILTER (WHERE state = 'failed') AS failed_and_kept,
  round(sum(sample_weight)) AS jobs_by_weight
FROM jobs
WHERE time > now() - $since::interval
  AND ($queue IS NULL OR queue = $queue::text)
  AND state IN ('succeeded', 'failed')
GROUP BY queue
ORDER BY queue
