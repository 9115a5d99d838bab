-- Did a deploy, or tracing itself, slow the jobs down? Compares the p95 run time of each class's successful attempts
-- before and after a moment, or under two values of `service.version`.
-- @param at = null The moment, in RFC 3339.
-- @param old_version = null With `new_version`, compares these instead.
-- @param new_version = null See `old_version`.
-- @param window = "1 day" How far to look each way from the moment, or back from now.
-- @param queue = null Only this queue.
-- @param tolerance = 0.05 The change that counts as slower or faster.
-- @param min_attempts = 100 With fewer on either side, the verdict is NULL.
WITH sides AS (
  SELECT
    queue,
    job_name,
    exec_ms,
    CASE
      WHEN $new_version IS NULL THEN started_at >= $at::timestamptz
      WHEN service_version = $new_version::text THEN true
      WHEN service_version = $old_version::text THEN false
    END AS is_after
  FROM attempts
  WHERE time > coalesce($at::timestamptz, now()) - $window::interval
    AND time <= coalesce($at::timestamptz, now()) + $window::interval
    AND ($queue IS NULL OR queue = $queue::text)
    AND outcome = 'succeeded'
),
compared AS (
  -- Exact percentiles, as a sketch's error would be a good part of the tolerance.
  SELECT
    queue,
    job_name,
    count(exec_ms) FILTER (WHERE NOT is_after) AS attempts_before,
    count(exec_ms) FILTER (WHERE is_after) AS attempts_after,
    percentile_cont(exec_ms, 0.95) FILTER (WHERE NOT is_after) AS before_ms,
    percentile_cont(exec_ms, 0.95) FILTER (WHERE is_after) AS after_ms
  FROM sides
  GROUP BY queue, job_name
)
SELECT
  queue,
  job_name,
  attempts_before,
  attempts_after,
  round(before_ms, 1) AS p95_before_ms,
  round(after_ms, 1) AS p95_after_ms,
  round(after_ms / nullif(before_ms, 0) - 1, 3) AS change,
  CASE
    WHEN least(attempts_before, attempts_after) < $min_attempts THEN NULL
    WHEN after_ms > before_ms * (1 + $tolerance) THEN 'slower'
    WHEN after_ms < before_ms * (1 - $tolerance) THEN 'faster'
    ELSE 'same'
  END AS verdict
FROM compared
ORDER BY change DESC NULLS LAST, queue, job_name
