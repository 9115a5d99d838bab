-- The share of all attempts that timed out, also those that a retry made good.
-- @param from The start of the window, by arrival.
-- @param to Its end.
SELECT application, environment, queue, job_name,
       count(hit) AS hits,
       count(*) AS samples,
       count(*) FILTER (WHERE cause = 'job_timeout') AS job_timeouts,
       count(*) FILTER (WHERE cause = 'call_timeout') AS call_timeouts,
       make_array(min(hit), max(hit)) AS examples
FROM (
    SELECT application, environment, queue, job_name, cause,
           CASE WHEN timed_out THEN job_key || ':' || job_id END AS hit
    FROM attempts
    WHERE observed_at > $from AND observed_at <= $to AND NOT imported AND handler_ran
)
GROUP BY application, environment, queue, job_name
