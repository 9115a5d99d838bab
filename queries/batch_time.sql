-- How long did each batch take, from its first dispatch to its last job's end? A batch is the jobs of one trace.
-- @param since = "1 day" How far back to look.
-- @param queue = null Only this queue.
-- @param trace_id = null Only this trace.
-- @param min_jobs = 10 The fewest jobs that count as a batch.
-- @param limit = 20 How many to show, largest first.
SELECT
  trace_id,
  count(*) AS jobs,
  count(*) FILTER (WHERE state = 'failed') AS failed,
  count(*) - count(finished_at) AS unfinished,
  min(time) AS began_at,
  CASE WHEN count(finished_at) = count(*) THEN round((max(finished_at)::bigint - min(time)::bigint) / 1e6, 1) END
    AS total_ms,
  round(max(wait_ms), 1) AS max_wait_ms,
  round(sum(exec_ms), 1) AS exec_ms
FROM jobs
WHERE time > now() - $since::interval
  AND ($queue IS NULL OR queue = $queue::text)
  AND ($trace_id IS NULL OR trace_id = $trace_id::text)
GROUP BY trace_id
HAVING count(*) >= $min_jobs OR $trace_id IS NOT NULL
ORDER BY jobs DESC, began_at DESC
LIMIT $limit
