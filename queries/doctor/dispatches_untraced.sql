-- Jobs that reach a worker without trace context.
-- @param from The earliest arrival to look at.
SELECT queue, job_name, framework, count(*) AS jobs,
       count(*) FILTER (WHERE dispatch = 'untraced') AS untraced,
       count(*) FILTER (WHERE dispatch = 'untraced' AND wait_ms IS NULL) AS without_wait,
       max(observed_at) FILTER (WHERE dispatch = 'untraced') AS last_seen
FROM jobs
-- Horizon's retry copies a job without dispatching it.
WHERE observed_at >= $from AND retry_of IS NULL
GROUP BY queue, job_name, framework
HAVING count(*) FILTER (WHERE dispatch = 'untraced') >= 0.01 * count(*)
ORDER BY untraced DESC, queue, job_name
