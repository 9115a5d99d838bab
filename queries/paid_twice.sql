-- Which jobs paid for a reply in more than one attempt? `repeated` is what all but the last of those attempts used.
-- @param since = "1 day" How far back to look.
-- @param queue = null Only this queue.
-- @param limit = 100 How many to show, dearest first. `of_all` gives their whole number.
WITH paying AS (
  SELECT
    job_key,
    queue,
    job_name,
    job_id,
    cost_usd,
    input_tokens + output_tokens AS tokens,
    attempt < max(attempt) OVER (PARTITION BY job_key) AS is_repeated
  FROM attempts
  WHERE time > now() - $since::interval
    AND ($queue IS NULL OR queue = $queue::text)
    AND input_tokens + output_tokens > 0
)
SELECT
  queue,
  job_name,
  job_id,
  count(*) AS times_paid,
  sum(tokens) FILTER (WHERE is_repeated) AS repeated_tokens,
  round(sum(cost_usd) FILTER (WHERE is_repeated), 6) AS repeated_usd,
  count(*) OVER () AS of_all
FROM paying
GROUP BY job_key, queue, job_name, job_id
HAVING count(*) > 1
ORDER BY repeated_usd DESC NULLS LAST, repeated_tokens DESC, job_id
LIMIT $limit
