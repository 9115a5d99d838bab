-- How many of each queue's jobs had their spans kept, by reason.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
SELECT
    queue,
    kept,
    count(*) AS jobs,
    count(*) FILTER (WHERE state IN ('queued', 'retrying')) AS unfinished,
    sum(sample_weight) AS weight
FROM jobs
WHERE time >= $from AND time < $to
    AND ($environment IS NULL OR environment = $environment)
    AND ($application IS NULL OR application = $application)
GROUP BY queue, kept
ORDER BY queue, kept
