-- Idempotency keys for which a model gave more than one usable reply.
-- @param from The earliest arrival to look at.
WITH repeated AS (
    SELECT idempotency_key, max(queue) AS queue, max(job_name) AS job_name, count(*) - 1 AS extra_calls,
           CASE WHEN count(cost_usd) = count(*) THEN sum(cost_usd) - first_value(cost_usd ORDER BY time) END AS extra_usd,
           max(observed_at) AS last_seen
    FROM llm_calls
    -- Asking again after an error or an empty reply is what a retry is for.
    WHERE observed_at >= $from AND idempotency_key IS NOT NULL AND cause IS NULL AND error_type IS NULL
      AND is_empty IS NOT TRUE
    GROUP BY application, environment, idempotency_key
    HAVING count(*) > 1
)
SELECT queue, job_name, count(*) AS keys, sum(extra_calls) AS extra_calls, sum(extra_usd) AS extra_usd,
       count(extra_usd) < count(*) AS some_unpriced, max(idempotency_key) AS example, max(last_seen) AS last_seen
FROM repeated
GROUP BY queue, job_name
ORDER BY extra_calls DESC, queue, job_name
