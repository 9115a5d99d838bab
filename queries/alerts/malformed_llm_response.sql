-- The share of the attempts that called an LLM which failed on a malformed reply.
-- @param from The start of the window, by arrival.
-- @param to Its end.
SELECT application, environment, queue, job_name, model,
       count(hit) AS hits,
       count(*) AS samples,
       make_array(min(hit), max(hit)) AS examples
FROM (
    SELECT application, environment, queue, job_name, model,
           CASE WHEN cause = 'malformed_response' THEN job_key || ':' || job_id END AS hit
    FROM attempts
    WHERE observed_at > $from AND observed_at <= $to AND NOT imported
      AND (model IS NOT NULL OR llm_empty IS NOT NULL OR cause = 'malformed_response')
)
GROUP BY application, environment, queue, job_name, model
