-- Models whose latest calls have token counts but no cost.
-- @param from The earliest arrival to look at.
SELECT model, count(*) - count(cost_usd) AS calls,
       sum(input_tokens + coalesce(output_tokens, 0)) FILTER (WHERE cost_usd IS NULL) AS tokens,
       max(observed_at) AS last_seen
FROM llm_calls
WHERE observed_at >= $from AND model IS NOT NULL AND input_tokens IS NOT NULL
  AND (output_tokens IS NOT NULL OR operation = 'embeddings')
GROUP BY model
HAVING max(observed_at) FILTER (WHERE cost_usd IS NULL) = max(observed_at)
ORDER BY calls DESC, model
