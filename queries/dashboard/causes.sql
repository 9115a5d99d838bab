-- Why one queue's attempts did not succeed, with an example of each error.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param queue The queue.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
SELECT outcome, cause, error_type, count(*) AS attempts, max(error_message) AS example, max(time) AS last_seen
FROM attempts
WHERE time >= $from AND time < $to AND queue = $queue AND outcome <> 'succeeded'
    AND ($environment IS NULL OR environment = $environment)
    AND ($application IS NULL OR application = $application)
GROUP BY outcome, cause, error_type
ORDER BY attempts DESC, outcome, cause, error_type
