-- Services in which a job's span was ended by another job, or hangs under another job's.
-- @param from The earliest arrival to look at.
SELECT service, framework, count(*) AS attempts, max(job_id) AS example, max(observed_at) AS last_seen
FROM attempts
WHERE observed_at >= $from AND leaked
GROUP BY service, framework
ORDER BY attempts DESC, service
