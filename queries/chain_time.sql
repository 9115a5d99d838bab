-- How long did a job and all the jobs that it set off take, and how much of that was waiting?
-- @param job_id The first job of the chain.
-- @param since = "7 days" How far back to look.
WITH RECURSIVE chain AS (
  SELECT job_key AS first_job_key, job_key, 1 AS step, state, time, finished_at, wait_ms, exec_ms
  FROM jobs
  WHERE job_id = $job_id::text AND time > now() - $since::interval
  UNION ALL
  SELECT chain.first_job_key, next.job_key, chain.step + 1, next.state, next.time, next.finished_at, next.wait_ms, next.exec_ms
  FROM chain JOIN jobs AS next ON next.parent_job_key = chain.job_key
  WHERE next.time > now() - $since::interval
)
SELECT
  first_job_key,
  count(*) AS jobs,
  max(step) AS steps,
  count(*) FILTER (WHERE state = 'failed') AS failed,
  count(*) - count(finished_at) AS unfinished,
  min(time) AS began_at,
  CASE WHEN count(finished_at) = count(*) THEN round((max(finished_at)::bigint - min(time)::bigint) / 1e6, 1) END
    AS total_ms,
  round(sum(wait_ms), 1) AS wait_ms,
  round(sum(exec_ms), 1) AS exec_ms
FROM chain
GROUP BY first_job_key
ORDER BY began_at DESC
