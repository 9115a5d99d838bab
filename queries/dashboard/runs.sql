-- What the workers of one queue ran, in any queue: the input to the replay, and to who held the workers.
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
SELECT *, max_wait_ms(queue, job_name) AS promise_ms FROM runs WHERE queue = $queue
UNION ALL
SELECT *, NULL FROM runs WHERE queue <> $queue AND worker IN (SELECT worker FROM runs WHERE queue = $queue)
LIMIT $limit
