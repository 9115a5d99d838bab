-- What the workers of one queue ran, in any queue, and its due jobs that have yet to run.
-- This is the input to the replay, and to who held the workers.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param queue The queue.
-- @param limit = 1000 At most this many runs.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
WITH runs AS (
    SELECT queue, job_name, worker, started_at::bigint / 1e6 AS start_ms, exec_ms, wait_ms, wait_exact
    FROM attempts
    WHERE time >= $from AND time < $to::timestamptz + interval '6 hours'
        AND started_at::bigint / 1e6 - coalesce(wait_ms, 0) < $to::timestamptz::bigint / 1e6
        AND ($environment IS NULL OR environment = $environment)
        AND ($application IS NULL OR application = $application)
)
SELECT *, max_wait_ms(queue, job_name) AS promise_ms, false AS pending FROM runs WHERE queue = $queue
UNION ALL
SELECT *, NULL, false FROM runs WHERE queue <> $queue AND worker IN (SELECT worker FROM runs WHERE queue = $queue)
UNION ALL
SELECT queue, job_name, NULL, due_at::bigint / 1e6, NULL, NULL, true, max_wait_ms(queue, job_name), true
FROM jobs
WHERE time >= $from::timestamptz - interval '72 hours' AND time < $to AND queue = $queue AND state = 'queued'
    AND due_at >= $from AND due_at < least($to::timestamptz, now())
    AND ($environment IS NULL OR environment = $environment)
    AND ($application IS NULL OR application = $application)
LIMIT $limit
