-- The share of jobs' LLM calls that were refused with a rate limit.
-- @param from The start of the window, by arrival.
-- @param to Its end.
SELECT application, environment, queue, job_name, model,
       count(hit) AS hits,
       count(*) AS samples,
       make_array(min(hit), max(hit)) AS examples
FROM (
    SELECT application, environment, queue, job_name, model,
           CASE WHEN cause = 'rate_limit' THEN job_key || ':' || job_id END AS hit
    FROM llm_calls
    WHERE observed_at > $from AND observed_at <= $to AND NOT imported AND job_key IS NOT NULL
)
GROUP BY application, environment, queue, job_name, model
