-- Queues whose jobs are dispatched, while no worker has ever reported one.
-- @param from The earliest arrival to look at.
SELECT queue, framework, count(*) AS jobs, max(observed_at) AS last_seen
FROM jobs
WHERE observed_at >= $from AND NOT imported
GROUP BY queue, framework
HAVING max(attempts) = 0
   AND count(*) FILTER (WHERE greatest(observed_at, due_at) < now() - INTERVAL '10 minutes') >= 5
ORDER BY jobs DESC, queue
