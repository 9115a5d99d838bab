-- Jobs that are mostly tried again within 5 s of a rate limit.
-- @param from The earliest arrival to look at.
WITH retries AS (
    SELECT refused.queue, refused.job_name, refused.framework, retry.cause, retry.observed_at,
           (CAST(retry.started_at AS BIGINT) - CAST(refused.time AS BIGINT)) / 1e6 AS pause_ms
    FROM attempts refused
    JOIN attempts retry ON retry.job_key = refused.job_key AND retry.attempt = refused.attempt + 1
    WHERE refused.observed_at >= $from AND refused.cause = 'rate_limit' AND refused.outcome <> 'released'
      AND retry.observed_at >= $from AND retry.started_at IS NOT NULL
)
SELECT queue, job_name, framework, count(*) AS retries, count(*) FILTER (WHERE pause_ms < 5000) AS too_soon,
       count(*) FILTER (WHERE pause_ms < 5000 AND cause = 'rate_limit') AS refused_again,
       max(observed_at) FILTER (WHERE pause_ms < 5000) AS last_seen
FROM retries
GROUP BY queue, job_name, framework
HAVING count(*) FILTER (WHERE pause_ms < 5000) >= 0.5 * count(*)
ORDER BY too_soon DESC, queue, job_name
