-- Queues where attempts ran, or jobs vanished, without a span that says how they ended.
-- @param from The earliest arrival to look at.
WITH evidence AS (
    SELECT queue, framework, instrumentation, observed_at, inferred, false AS vanished
    FROM attempts
    WHERE observed_at >= $from
    UNION ALL
    SELECT queue, framework, instrumentation, observed_at, false, true
    FROM jobs
    WHERE observed_at >= $from AND state = 'unknown'
), queues AS (
    SELECT queue, framework,
           count(*) FILTER (WHERE NOT vanished) AS attempts,
           count(*) FILTER (WHERE inferred) AS inferred,
           count(*) FILTER (WHERE vanished) AS vanished,
           count(*) FILTER (WHERE instrumentation = 'keepsuit+provider') > 0 AS has_provider,
           max(observed_at) FILTER (WHERE inferred OR vanished) AS last_seen
    FROM evidence
    GROUP BY queue, framework
)
SELECT * FROM queues
-- No instrumentation survives `kill -9`, so a few are no fault of the setup.
WHERE inferred + vanished >= greatest(3, 0.02 * attempts)
ORDER BY inferred + vanished DESC, queue
