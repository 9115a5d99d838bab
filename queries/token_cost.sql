-- What did each job class cost, and how much of that bought nothing: an empty reply, or one in an attempt that did not
-- succeed? Sums leave out the calls that `unpriced` counts.
-- @param since = "1 day" How far back to look.
-- @param queue = null Only this queue.
SELECT
  queue,
  job_name,
  count(*) AS calls,
  sum(input_tokens) AS input_tokens,
  sum(output_tokens) AS output_tokens,
  round(sum(cost_usd), 6) AS cost_usd,
  round(sum(cost_usd) / nullif(count(DISTINCT job_key), 0), 6) AS usd_per_job,
  sum(CASE WHEN is_empty OR attempt_outcome <> 'succeeded' THEN 1 ELSE 0 END * (input_tokens + output_tokens))
    AS wasted_tokens,
  round(sum(CASE WHEN is_empty OR attempt_outcome <> 'succeeded' THEN 1 ELSE 0 END * cost_usd), 6) AS wasted_usd,
  count(*) FILTER (WHERE cost_usd IS NULL AND cause IS NULL) AS unpriced
FROM llm_calls
WHERE time > now() - $since::interval
  AND ($queue IS NULL OR queue = $queue::text)
GROUP BY queue, job_name
ORDER BY cost_usd DESC NULLS LAST, queue, job_name
