-- Laravel services whose workers keep finished jobs' spans until later jobs have run.
-- @param from The earliest arrival to look at.
WITH exports AS (
    SELECT max(service) AS service, reported_at, count(*) AS attempts,
           -- A request with the jobs of several workers was gathered on the way, as by a Collector.
           CASE WHEN min(worker) = max(worker)
                THEN (CAST(max(ended_at) AS BIGINT) - CAST(min(ended_at) AS BIGINT)) / 1e6 END AS held_ms
    FROM attempts
    WHERE observed_at >= $from AND instrumentation IN ('keepsuit', 'keepsuit+provider')
      AND worker IS NOT NULL AND NOT (inferred OR leaked OR imported)
    GROUP BY reported_at
)
SELECT service, sum(attempts) AS attempts, sum(attempts) FILTER (WHERE held_ms > 2000) AS held,
       max(held_ms) AS longest_ms, max(reported_at) FILTER (WHERE held_ms > 2000) AS last_seen
FROM exports
GROUP BY service
HAVING sum(attempts) FILTER (WHERE held_ms > 2000) >= greatest(4, 0.1 * sum(attempts))
ORDER BY held DESC, service
