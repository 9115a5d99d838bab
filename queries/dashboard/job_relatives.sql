-- One job's parent and children, the job that it retries, and its own retries.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param job_key The job.
-- @param job_id Its id.
-- @param parent_job_key = null Its parent.
-- @param retry_of = null The id of the job that it retries.
-- @param limit = 200 At most this many children.
WITH family AS (
    SELECT
        time, job_key, job_id, queue, job_name, state, cause, attempts,
        wait_ms, wait_exact, exec_ms, input_tokens, cost_usd, silent_empty, parent_job_key, retry_of
    FROM jobs
)
SELECT 'parent' AS relation, * FROM family WHERE job_key = $parent_job_key
UNION ALL
SELECT 'original', * FROM family WHERE job_id = $retry_of
UNION ALL
SELECT 'retry', * FROM family
WHERE retry_of = $job_id AND time >= $from AND time < $to::timestamptz + interval '72 hours'
UNION ALL
(SELECT 'child', * FROM family WHERE parent_job_key = $job_key AND time >= $from AND time < $to ORDER BY time LIMIT $limit)
