-- Which jobs passed as successes although the LLM's reply was empty?
-- @param since = "1 day" How far back to look.
-- @param queue = null Only this queue.
-- @param limit = 100 How many to show, newest first. `of_all` gives their whole number.
SELECT time, queue, job_name, job_id, attempt, model, cost_usd, trace_id, count(*) OVER () AS of_all
FROM attempts
WHERE time > now() - $since::interval
  AND ($queue IS NULL OR queue = $queue::text)
  AND outcome = 'succeeded'
  AND llm_empty
ORDER BY time DESC
LIMIT $limit
