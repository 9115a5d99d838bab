-- Each queue's jobs that were due and unfinished at the range's end, and those that vanished within it.
-- Jobs stay open for 72 hours, so none is looked for before that.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param queue = null Only this queue.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
SELECT
    queue,
    count(*) FILTER (WHERE is_open) AS outstanding,
    $to::timestamptz::bigint / 1e6 - min(due_ms) FILTER (WHERE is_open) AS oldest_ms,
    count(*) FILTER (WHERE state = 'unknown' AND time >= $from) AS vanished
FROM (
    SELECT *, state <> 'unknown' AND due_ms < $to::timestamptz::bigint / 1e6 AS is_open
    FROM (
        SELECT
            queue, state, time,
            coalesce(started_at::bigint / 1e6 - wait_ms, coalesce(started_at, due_at, time)::bigint / 1e6) AS due_ms
        FROM jobs
        WHERE time >= least($from::timestamptz, $to::timestamptz - interval '72 hours') AND time < $to
            AND (state IN ('queued', 'retrying', 'unknown') OR finished_at >= $to)
            AND ($queue IS NULL OR queue = $queue)
            AND ($environment IS NULL OR environment = $environment)
            AND ($application IS NULL OR application = $application)
    )
)
GROUP BY queue
