-- Attempts that got an empty LLM reply, and how many of their jobs passed as successes.
-- @param from The start of the window, by arrival.
-- @param to Its end.
SELECT application, environment, queue, job_name, model,
       count(*) AS hits,
       count(DISTINCT CASE WHEN outcome = 'succeeded' THEN job_key END) AS passed,
       make_array(min(job_key || ':' || job_id), max(job_key || ':' || job_id)) AS examples
FROM attempts
WHERE observed_at > $from AND observed_at <= $to AND NOT imported AND llm_empty
GROUP BY application, environment, queue, job_name, model
