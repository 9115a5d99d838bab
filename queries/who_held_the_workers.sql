-- Which jobs kept a queue's workers busy? It counts all that those workers ran, for other queues too.
-- @param queue The queue whose jobs waited.
-- @param since = "1 hour" How long a stretch to look at.
-- @param until = null The stretch's end, in RFC 3339. Now by default.
WITH overlapping AS (
  SELECT
    queue,
    job_name,
    worker,
    exec_ms,
    greatest(started_at, coalesce($until::timestamptz, now()) - $since::interval) AS held_from,
    least(ended_at, coalesce($until::timestamptz, now())) AS held_to
  FROM attempts
  WHERE time > coalesce($until::timestamptz, now()) - $since::interval
    AND started_at IS NOT NULL
    AND ended_at IS NOT NULL
),
held AS (
  SELECT queue, job_name, worker, exec_ms, (held_to::bigint - held_from::bigint) / 1e6 AS held_ms
  FROM overlapping
  WHERE held_to > held_from
    -- Later attempts count as evidence too: a starved queue may have run nothing during the stretch.
    AND (queue = $queue::text OR worker IN (SELECT worker FROM overlapping WHERE queue = $queue::text))
)
SELECT
  queue,
  job_name,
  count(*) AS attempts,
  count(DISTINCT worker) AS workers,
  round(sum(held_ms), 1) AS held_ms,
  round(sum(held_ms) / sum(sum(held_ms)) OVER (), 3) AS share,
  round(max(exec_ms), 1) AS max_exec_ms
FROM held
GROUP BY queue, job_name
ORDER BY share DESC, queue, job_name
