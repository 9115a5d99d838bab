-- The share of finished jobs that failed for good.
-- @param from The start of the window, by arrival.
-- @param to Its end.
SELECT application, environment, queue, job_name, cause,
       count(hit) AS hits,
       count(*) AS samples,
       make_array(min(hit), max(hit)) AS examples
FROM (
    SELECT application, environment, queue, job_name, cause,
           CASE WHEN state = 'failed' THEN job_key || ':' || job_id END AS hit
    FROM jobs
    WHERE observed_at > $from AND observed_at <= $to AND NOT imported AND state IN ('succeeded', 'failed')
)
GROUP BY application, environment, queue, job_name, cause
