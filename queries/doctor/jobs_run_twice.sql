-- Jobs that were handed to a second worker while the first was still running them.
-- @param from The earliest arrival to look at.
SELECT queue, job_name, framework, count(*) FILTER (WHERE overlapped) AS overlaps_seen,
       max(exec_ms) FILTER (WHERE NOT leaked) AS longest_ms,
       greatest(max(exec_ms) FILTER (WHERE NOT leaked) * 1.5, max(timeout_ms) + 10000, 10000) AS safe_ms,
       max(job_id) FILTER (WHERE overlapped) AS example, max(observed_at) FILTER (WHERE overlapped) AS last_seen
FROM attempts
WHERE observed_at >= $from
GROUP BY queue, job_name, framework
HAVING count(*) FILTER (WHERE overlapped) > 0
ORDER BY overlaps_seen DESC, queue, job_name
