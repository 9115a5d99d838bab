-- Jobs whose LLM replies never show whether they were empty.
-- @param from The earliest arrival to look at.
SELECT queue, job_name, count(*) AS calls, max(observed_at) AS last_seen
FROM llm_calls
WHERE observed_at >= $from AND job_key IS NOT NULL AND operation = 'chat' AND cause IS NULL
GROUP BY queue, job_name
HAVING count(*) >= 20 AND count(is_empty) = 0
ORDER BY calls DESC, queue, job_name
