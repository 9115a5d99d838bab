-- The share of runs that never said how they ended: lost attempts, and jobs that vanished.
-- @param from The start of the window, by arrival.
-- @param to Its end.
SELECT application, environment, queue, job_name,
       -- A job that vanished may have a lost attempt as well.
       count(DISTINCT hit) AS hits,
       count(DISTINCT hit) + count(*) - count(hit) AS samples,
       sum(vanished) AS vanished,
       make_array(min(hit), max(hit)) AS examples
FROM (
    SELECT application, environment, queue, job_name, 0 AS vanished,
           CASE WHEN outcome = 'lost' THEN job_key || ':' || job_id END AS hit
    FROM attempts
    WHERE observed_at > $from AND observed_at <= $to AND NOT imported AND handler_ran
    UNION ALL
    SELECT application, environment, queue, job_name, 1 AS vanished, job_key || ':' || job_id AS hit
    FROM jobs
    WHERE observed_at > $from AND observed_at <= $to AND NOT imported AND state = 'unknown'
      -- A job that was removed on purpose is due no more.
      AND due_at IS NOT NULL
)
GROUP BY application, environment, queue, job_name
