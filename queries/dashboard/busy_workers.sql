-- How many workers each of one queue's job classes kept busy, on average in each time bucket.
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
-- Runs that start and end in the same two buckets are counted as one.
runs AS (
    SELECT
        job_name,
        (start_ms / $step_ms)::bigint AS starts_in,
        (end_ms / $step_ms)::bigint AS ends_in,
        count(*) AS attempts,
        sum(start_ms) AS starts_ms,
        sum(end_ms) AS ends_ms
    FROM (
        SELECT
            job_name,
            greatest(started_at::bigint, $from::timestamptz::bigint) / 1e6 AS start_ms,
            least(time::bigint, $to::timestamptz::bigint - 1000) / 1e6 AS end_ms
        FROM attempts
        WHERE time >= $from AND time < $to::timestamptz + interval '6 hours' AND started_at < $to AND queue = $queue
            AND ($environment IS NULL OR environment = $environment)
            AND ($application IS NULL OR application = $application)
    )
    GROUP BY job_name, starts_in, ends_in
)
SELECT
    to_timestamp_millis(n * $step_ms)::timestamptz AS bucket,
    job_name,
    sum(
        CASE WHEN ends_in = n THEN ends_ms ELSE attempts::double * closes_ms END
        - CASE WHEN starts_in = n THEN starts_ms ELSE attempts::double * opens_ms END
    ) / (closes_ms - opens_ms) AS busy
FROM buckets
JOIN runs ON n BETWEEN starts_in AND ends_in
GROUP BY n, opens_ms, closes_ms, job_name
ORDER BY n, job_name
