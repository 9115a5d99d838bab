-- Jobs are due, and their queue has reported no attempt for longer than its jobs are known to run.
-- @param to The time of the evaluation.
-- @param window = 300 The shortest stall, in seconds.
WITH history AS (
    SELECT application, environment, queue,
           count(exec_ms) AS runs,
           max(exec_ms) / 1000 AS longest_run,
           to_unixtime(max(observed_at)) AS last_heard,
           to_unixtime(max(max(observed_at)) OVER (PARTITION BY application, environment)) AS last_heard_anywhere,
           -- Where delays cannot be seen, only a long record says how far off a job may be due.
           CASE WHEN count(*) FILTER (WHERE NOT wait_exact) >= 100
                THEN max(gap_ms) FILTER (WHERE NOT wait_exact) / 1000 END AS longest_delay,
           bool_or(instrumentation IN ('keepsuit', 'laravel-auto')) AS holds_spans
    FROM attempts
    WHERE observed_at > $to::timestamptz - INTERVAL '24 hours' AND observed_at <= $to
      AND NOT imported AND NOT inferred AND NOT leaked
    GROUP BY application, environment, queue
), unstarted AS (
    -- A job counts from its arrival at the earliest, so late spans and a wrong clock age nothing.
    -- In a backtest, the jobs that waited then have started since.
    SELECT application, environment, queue, job_name, timeout_ms, job_key || ':' || job_id AS job,
           CASE WHEN observed_at <= $to THEN due_at IS NOT NULL ELSE wait_exact END AS due_is_known,
           CASE WHEN observed_at <= $to THEN to_unixtime(greatest(due_at, observed_at))
                ELSE to_unixtime(started_at) - wait_ms / 1000 END AS since,
           to_unixtime(CASE WHEN observed_at <= $to THEN observed_at ELSE time END) AS arrived
    FROM jobs
    WHERE observed_at > $to::timestamptz - INTERVAL '24 hours' AND NOT imported
      AND (observed_at <= $to AND state IN ('queued', 'retrying')
           OR observed_at > $to AND started_at > $to AND time <= $to)
), cohorts AS (
    -- A backlog can hold millions of jobs, so those of one second go on as one row.
    SELECT application, environment, queue, job_name, timeout_ms, due_is_known, since, arrived,
           count(*) AS jobs, min(job) AS first_job, max(job) AS last_job
    FROM unstarted
    GROUP BY application, environment, queue, job_name, timeout_ms, due_is_known, since, arrived
), waiting AS (
    -- A job that runs looks like one that waits, so the wait has to outlast any run.
    SELECT j.application, j.environment, j.queue, job_name, jobs, first_job, last_job, arrived,
           coalesce(holds_spans, true) AS holds_spans,
           to_unixtime($to::timestamptz) - last_heard AS quiet,
           to_unixtime($to::timestamptz) - last_heard_anywhere AS quiet_everywhere,
           coalesce(arrived > last_heard + 120, true) AS came_after_the_last_attempt,
           to_unixtime($to::timestamptz) - since - CASE WHEN due_is_known THEN 0 ELSE 2 * longest_delay END AS age,
           max(greatest($window, 2 * longest_run,
                        coalesce(timeout_ms / 1000 + 120, CASE WHEN runs >= 20 THEN 0 ELSE 7200 END)))
               OVER (PARTITION BY j.application, j.environment, j.queue) AS patience
    FROM cohorts j
    LEFT JOIN history h
      ON j.application = h.application AND j.queue = h.queue
     AND (j.environment IS NOT DISTINCT FROM h.environment)
    WHERE since < to_unixtime($to::timestamptz) AND coalesce(last_heard, 0) < to_unixtime($to::timestamptz) - $window
), overdue AS (
    SELECT *,
           sum(jobs) OVER (PARTITION BY application, environment, queue) AS all_jobs,
           max(arrived) OVER (PARTITION BY application, environment, queue) AS last_arrived,
           max(age) OVER (PARTITION BY application, environment, queue)
               - min(age) OVER (PARTITION BY application, environment, queue) AS spread
    FROM waiting
    WHERE age > patience AND (quiet IS NULL OR quiet > patience)
)
SELECT application, environment, queue, job_name,
       -- No data before the last job leaves the day that is read, which would look like a recovery.
       sum(jobs) FILTER (WHERE last_arrived > to_unixtime($to::timestamptz) - 22 * 3600) AS hits,
       max(age) AS max_age, max(quiet) AS max_quiet, max(patience) AS max_patience,
       make_array(min(first_job), max(last_job)) AS examples
FROM overdue
WHERE all_jobs >= 50
   -- When all spans stop, the few jobs under way look stalled.
   OR (came_after_the_last_attempt OR age - quiet_everywhere > patience)
   -- An idle PHP worker that does not flush keeps the spans of a small burst until its next job.
  AND (NOT holds_spans OR spread >= 60)
GROUP BY application, environment, queue, job_name
