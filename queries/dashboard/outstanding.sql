-- One queue's due and unfinished jobs at the end of each time bucket, and the oldest one's age.
-- A running job counts as waiting until its attempt is reported.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param step_ms = 60000 The width of a time bucket.
-- @param queue The queue.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
WITH buckets AS (
    SELECT
        n,
        greatest(n * $step_ms, $from::timestamptz::bigint / 1000000) AS opens_ms,
        least((n + 1) * $step_ms, $to::timestamptz::bigint / 1000000) AS closes_ms
    FROM generate_series(
        $from::timestamptz::bigint / 1000000 / $step_ms, ($to::timestamptz::bigint / 1000000 - 1) / $step_ms
    ) AS series (n)
),
lives AS (
    SELECT
        coalesce(started_at::bigint / 1e6 - wait_ms, coalesce(started_at, due_at, time)::bigint / 1e6) AS due_ms,
        coalesce(started_at, finished_at) AS started_at,
        finished_at
    FROM jobs
    WHERE time >= $from::timestamptz - interval '72 hours' AND time < $to AND queue = $queue
        AND (state IN ('queued', 'retrying') OR finished_at >= $from)
        AND ($environment IS NULL OR environment = $environment)
        AND ($application IS NULL OR application = $application)
),
-- Jobs that fall due, start and finish in the same three buckets are counted as one.
cohorts AS (
    SELECT
        (due_ms / $step_ms)::bigint AS due_in,
        CASE WHEN started_at < $to THEN started_at::bigint / (1000000 * $step_ms) END AS started_in,
        CASE WHEN finished_at < $to THEN finished_at::bigint / (1000000 * $step_ms) END AS finished_in,
        count(*) AS jobs,
        min(due_ms) AS first_due_ms
    FROM lives
    WHERE due_ms < $to::timestamptz::bigint / 1e6
    GROUP BY due_in, started_in, finished_in
)
SELECT
    to_timestamp_millis(n * $step_ms)::timestamptz AS bucket,
    coalesce(sum(jobs), 0) AS outstanding,
    coalesce(sum(jobs) FILTER (WHERE started_in IS NULL OR started_in > n), 0) AS waiting,
    closes_ms - min(first_due_ms) AS oldest_ms,
    closes_ms - min(first_due_ms) FILTER (WHERE started_in IS NULL OR started_in > n) AS oldest_waiting_ms
FROM buckets
LEFT JOIN cohorts ON due_in <= n AND (finished_in IS NULL OR finished_in > n)
GROUP BY n, closes_ms
ORDER BY n
