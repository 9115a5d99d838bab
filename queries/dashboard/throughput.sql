-- Attempts and failures over time, by queue.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param step_ms = 60000 The width of a time bucket.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
SELECT
    date_bin(($step_ms || ' milliseconds')::interval, time) AS bucket,
    queue,
    count(*) AS attempts,
    count(*) FILTER (WHERE outcome IN ('failed', 'lost')) AS failures
FROM attempts
WHERE time >= $from AND time < $to
    AND ($environment IS NULL OR environment = $environment)
    AND ($application IS NULL OR application = $application)
GROUP BY bucket, queue
ORDER BY bucket, queue
