-- The share of the jobs that failed for good which ended in a timeout.
-- @param from The start of the window, by arrival.
-- @param to Its end.
SELECT application, environment, queue, job_name,
       count(hit) AS hits,
       count(*) AS samples,
       count(*) FILTER (WHERE cause = 'job_timeout') AS job_timeouts,
       count(*) FILTER (WHERE cause = 'call_timeout') AS call_timeouts,
       count(*) FILTER (WHERE timed_out IS NULL) AS unknown_causes,
       make_array(min(hit), max(hit)) AS examples
FROM (
    SELECT application, environment, queue, job_name, cause, timed_out,
           CASE WHEN timed_out THEN job_key || ':' || job_id END AS hit
    FROM jobs
    WHERE observed_at > $from AND observed_at <= $to AND NOT imported AND state = 'failed'
)
GROUP BY application, environment, queue, job_name
