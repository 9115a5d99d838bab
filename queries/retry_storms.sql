-- When did a job class retry so much that retries were a large part of its work?
-- @param since = "1 day" How far back to look.
-- @param queue = null Only this queue.
-- @param step = "5 minutes" The length of each stretch.
-- @param min_retries = 10 The fewest retries in a stretch that count as a storm.
-- @param min_share = 0.2 The least share of its attempts that must be retries.
WITH stretches AS (
  SELECT
    date_bin($step::interval, time) AS stretch,
    queue,
    job_name,
    count(*) AS attempts,
    count(*) FILTER (WHERE attempt > 1) AS retries,
    round(sum(exec_ms) FILTER (WHERE attempt > 1), 1) AS retry_exec_ms,
    string_agg(DISTINCT cause, ', ' ORDER BY cause) AS causes
  FROM attempts
  WHERE time > now() - $since::interval
    AND ($queue IS NULL OR queue = $queue::text)
  GROUP BY 1, 2, 3
)
SELECT *
FROM stretches
WHERE retries >= $min_retries AND retries >= $min_share * attempts
ORDER BY stretch DESC, retries DESC, queue, job_name
