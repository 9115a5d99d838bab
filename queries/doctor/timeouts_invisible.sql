-- Laravel services whose instrumentation sends no span for a job that times out.
-- @param from The earliest arrival to look at.
SELECT service,
       count(*) FILTER (WHERE instrumentation = 'laravel-auto') > 0 AS automatic,
       count(*) FILTER (WHERE instrumentation <> 'keepsuit+provider') AS attempts,
       count(*) FILTER (WHERE instrumentation <> 'keepsuit+provider' AND inferred) AS inferred,
       max(observed_at) FILTER (WHERE instrumentation <> 'keepsuit+provider') AS last_seen
FROM attempts
WHERE observed_at >= $from AND service IS NOT NULL
  AND instrumentation IN ('keepsuit', 'laravel-auto', 'keepsuit+provider')
GROUP BY service
-- Once the provider is installed, the attempts from before it no longer count.
HAVING max(started_at) FILTER (WHERE instrumentation <> 'keepsuit+provider' AND NOT inferred)
     > coalesce(max(started_at) FILTER (WHERE instrumentation = 'keepsuit+provider'), to_timestamp(0))
ORDER BY attempts DESC, service
