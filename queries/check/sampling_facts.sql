-- What sampling looks at in each of the newest jobs, oldest first.
-- @param from The earliest arrival to look at.
-- @param limit = 100000 The most jobs.
WITH newest AS (
    SELECT job_key, queue, job_name, state, llm_empty, kept, coalesce(finished_at, time) AS decided_at
    FROM jobs
    WHERE observed_at >= $from
    ORDER BY observed_at DESC
    LIMIT $limit
)
SELECT j.job_key, j.queue, j.job_name, j.decided_at,
       j.kept IS NOT NULL AS was_kept,
       coalesce(j.kept = 'attribute', false) AS was_kept_for_attribute,
       coalesce(bool_or(a.timed_out), false) AS timed_out,
       coalesce(bool_or(a.outcome = 'failed'), false) AS failed,
       coalesce(bool_or(a.outcome = 'lost'), false) OR j.state = 'unknown' AS lost,
       coalesce(j.llm_empty, false) AS empty,
       max(a.wait_ms) AS wait_ms, sum(a.exec_ms) AS exec_ms, sum(a.cost_usd) AS cost_usd
FROM newest j
-- An earlier attempt may have arrived up to three days before its job's last news.
LEFT JOIN attempts a ON a.job_key = j.job_key AND a.observed_at >= $from::timestamptz - INTERVAL '3 days'
WHERE j.state NOT IN ('queued', 'retrying')
GROUP BY j.job_key, j.queue, j.job_name, j.decided_at, j.kept, j.state, j.llm_empty
ORDER BY j.decided_at, j.job_key
