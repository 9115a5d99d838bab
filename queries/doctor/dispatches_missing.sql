-- Queues whose jobs name a producer span that never arrives.
-- @param from The earliest arrival to look at.
SELECT queue, count(*) AS jobs, count(*) FILTER (WHERE dispatch = 'missing') AS missing,
       max(observed_at) FILTER (WHERE dispatch = 'missing') AS last_seen
FROM jobs
-- The process that dispatched a job may send its spans well after the job has run.
WHERE observed_at >= $from AND (imported OR observed_at < now() - INTERVAL '5 minutes')
GROUP BY queue
HAVING count(*) FILTER (WHERE dispatch = 'missing') >= greatest(5, 0.05 * count(*))
ORDER BY missing DESC, queue
