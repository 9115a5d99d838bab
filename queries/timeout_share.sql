-- Of the jobs that failed for good, how many ended in a timeout: the job's own, or that of a call it made?
-- @param since = "1 day" How far back to look.
-- @param queue = null Only this queue.
SELECT
  queue,
  count(*) AS failed,
  count(*) FILTER (WHERE cause = 'job_timeout') AS job_timeouts,
  count(*) FILTER (WHERE cause = 'call_timeout') AS call_timeouts,
  count(*) FILTER (WHERE timed_out IS NULL) AS unknown,
  round(count(*) FILTER (WHERE timed_out) / count(*)::double, 3) AS share_at_least,
  round(count(*) FILTER (WHERE timed_out IS NOT false) / count(*)::double, 3) AS share_at_most
FROM jobs
WHERE state = 'failed'
  AND finished_at > now() - $since::interval
  AND ($queue IS NULL OR queue = $queue::text)
GROUP BY queue
ORDER BY share_at_least DESC, queue
