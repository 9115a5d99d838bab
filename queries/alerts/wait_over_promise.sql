-- The share of attempts that waited longer than their queue's max_wait.
-- @param from The start of the window, by arrival.
-- @param to Its end.
WITH promised AS (
    SELECT application, environment, queue, job_name, wait_ms, wait_exact,
           max_wait_ms(queue, job_name) AS promise_ms,
           CASE WHEN wait_ms > max_wait_ms(queue, job_name) THEN job_key || ':' || job_id END AS late
    FROM attempts
    WHERE observed_at > $from AND observed_at <= $to AND NOT imported
      AND handler_ran AND wait_ms IS NOT NULL AND max_wait_ms(queue, job_name) IS NOT NULL
), classes AS (
    SELECT application, environment, queue, job_name, wait_exact,
           count(late) AS hits,
           count(*) AS samples,
           max(wait_ms) FILTER (WHERE late IS NOT NULL) / 1000 AS max_wait,
           max(promise_ms) FILTER (WHERE late IS NOT NULL) / 1000 AS max_promise,
           make_array(min(late), max(late)) AS examples
    FROM promised
    GROUP BY application, environment, queue, job_name, wait_exact
), queues AS (
    SELECT *,
           sum(hits) OVER (PARTITION BY application, environment, queue) AS all_hits,
           sum(samples) OVER (PARTITION BY application, environment, queue) AS all_samples
    FROM classes
)
-- A wait that is only an upper bound may be a delay. Delays hold some jobs back, and a backlog holds them all.
SELECT application, environment, queue, job_name, samples, max_wait, max_promise, examples,
       CASE WHEN wait_exact OR (all_hits = all_samples AND all_samples >= 10) THEN hits ELSE 0 END AS hits
FROM queues
