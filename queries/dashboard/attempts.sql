-- The attempts that ended in a range and match a search.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param queue = null Only this queue.
-- @param outcome = null Only this outcome; `failure` is failed or lost.
-- @param empty = false Only those with an empty LLM reply.
-- @param model = null Only those whose last call was to this model.
-- @param error = null Only this exception class.
-- @param name = null Only job classes whose name holds this text, in any case.
-- @param class = null Only this job class.
-- @param cause = null Only this cause; `timeout` is either timeout, and `unknown` a failure without one.
-- @param order = "newest" Or `oldest`, `wait`, `exec` or `cost`.
-- @param limit = 50 At most this many.
-- @param offset = 0 After this many.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
SELECT
    time, job_key, job_id, queue, job_name, attempt, outcome, cause, inferred, error_type, model, llm_empty,
    wait_ms, wait_exact, exec_ms, input_tokens, cost_usd
FROM attempts
WHERE time >= $from AND time < $to
    AND ($outcome IS NULL OR outcome = $outcome OR ($outcome = 'failure' AND outcome IN ('failed', 'lost')))
    AND (NOT $empty OR llm_empty)
    AND ($model IS NULL OR model = $model)
    AND ($error IS NULL OR error_type = $error)
    AND ($queue IS NULL OR queue = $queue)
    AND ($name IS NULL OR strpos(lower(job_name), lower($name)) > 0)
    AND ($class IS NULL OR job_name = $class)
    AND ($cause IS NULL OR cause = $cause OR ($cause = 'timeout' AND timed_out)
        OR ($cause = 'unknown' AND cause IS NULL AND outcome <> 'succeeded'))
    AND ($environment IS NULL OR environment = $environment)
    AND ($application IS NULL OR application = $application)
ORDER BY
    CASE WHEN $order = 'wait' THEN wait_ms WHEN $order = 'exec' THEN exec_ms WHEN $order = 'cost' THEN cost_usd
        WHEN $order = 'oldest' THEN -(time::bigint)::double END DESC NULLS LAST,
    time DESC
LIMIT $limit OFFSET $offset
