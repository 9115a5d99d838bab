-- Queues in which fast jobs wait behind jobs that run 20 times as long. Each moment of a long wait is charged to the
-- slow jobs by the share of the queue's workers that they held. A wait is long past the queue's promise, else past 5 s.
-- @param from The earliest arrival to look at.
WITH classes AS (
    SELECT application, environment, queue, job_name, count(*) AS runs, approx_median(exec_ms) AS usual_ms,
           count(*) FILTER (WHERE wait_ms > coalesce(max_wait_ms(queue, job_name), 5000)) AS long_waits
    FROM attempts
    WHERE observed_at >= $from AND handler_ran AND NOT leaked AND exec_ms IS NOT NULL AND job_name IS NOT NULL
    GROUP BY application, environment, queue, job_name
), ranked AS (
    SELECT *, usual_ms >= greatest(1000, 20 * min(CASE WHEN long_waits >= 5 THEN usual_ms END) OVER whole_queue) AS slow,
           max(long_waits) OVER whole_queue >= 5 AS suffers
    FROM classes
    WINDOW whole_queue AS (PARTITION BY application, environment, queue)
), suspects AS (
    SELECT * FROM (
        SELECT *, dense_rank() OVER (ORDER BY application, environment, queue) AS lane,
               bool_or(slow) OVER (PARTITION BY application, environment, queue) AS mixed
        FROM ranked
        WHERE suffers
    )
    WHERE mixed
), runs AS (
    SELECT s.lane, s.queue, s.job_name, s.usual_ms, s.slow, a.framework, a.observed_at, a.exec_ms,
           CAST(a.started_at AS BIGINT) / 1e6 AS start_ms,
           CASE WHEN NOT s.slow AND a.wait_ms > coalesce(max_wait_ms(a.queue, a.job_name), 5000) THEN a.wait_ms END AS long_ms
    FROM suspects s
    JOIN attempts a ON a.queue = s.queue AND a.job_name = s.job_name AND a.application = s.application
     AND coalesce(a.environment, '') = coalesce(s.environment, '')
    WHERE a.observed_at >= $from AND a.handler_ran AND NOT a.leaked AND a.exec_ms IS NOT NULL
), events AS (
    SELECT lane, queue, job_name, usual_ms, slow, framework, observed_at, long_ms,
           unnest([start_ms - long_ms, start_ms, start_ms + exec_ms]) AS at_ms,
           unnest([0, 1, -1]) AS running,
           unnest([1, -1, 0]) AS waiting
    FROM runs
), moments AS (
    SELECT lane, queue, job_name, usual_ms, slow, framework, observed_at, long_ms, running = 1 AS starts,
           lead(at_ms) OVER in_order - at_ms AS length_ms,
           sum(running) OVER in_order AS busy,
           sum(CASE WHEN slow THEN running ELSE 0 END) OVER in_order AS busy_slow,
           sum(CASE WHEN long_ms IS NOT NULL THEN waiting ELSE 0 END) OVER in_order AS waiters
    FROM events
    WHERE at_ms IS NOT NULL
    WINDOW in_order AS (PARTITION BY lane ORDER BY at_ms, running ROWS UNBOUNDED PRECEDING)
), totals AS (
    SELECT queue, max(framework) AS framework,
           first_value(job_name ORDER BY usual_ms DESC) AS job_name, max(usual_ms) AS slow_ms,
           count(*) FILTER (WHERE starts AND NOT slow) AS fast_jobs,
           count(long_ms) FILTER (WHERE starts) AS held_up,
           sum(long_ms) FILTER (WHERE starts) AS waited_ms,
           sum(length_ms * waiters * busy_slow) / max(busy) AS caused_ms,
           max(observed_at) FILTER (WHERE long_ms IS NOT NULL) AS last_seen
    FROM moments
    GROUP BY lane, queue
)
SELECT * FROM totals
WHERE held_up >= greatest(5, 0.01 * fast_jobs) AND caused_ms >= 0.5 * waited_ms
ORDER BY caused_ms DESC
