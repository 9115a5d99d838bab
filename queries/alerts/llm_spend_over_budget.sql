-- What LLM calls cost, in dollars. The threshold is the budget.
-- @param from The start of the window, by arrival.
-- @param to Its end.
SELECT application, environment, queue, job_name, model,
       sum(cost_usd) AS value,
       count(*) FILTER (WHERE cost_usd IS NULL AND cause IS NULL) AS unpriced,
       make_array(max(job_key || ':' || job_id)) AS examples
FROM llm_calls
WHERE observed_at > $from AND observed_at <= $to AND NOT imported
GROUP BY application, environment, queue, job_name, model
