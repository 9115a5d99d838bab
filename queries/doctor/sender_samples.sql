-- Services whose traces were sampled before they arrived. A sampler says so in the tracestate, or shows in the
-- trace ids: it keeps those whose last 64 bits (Python, Go) or 60 bits (PHP) lie under its ratio.
-- @param from The earliest arrival to look at.
WITH ids AS (
    SELECT service, approx_distinct(trace_id) AS traces, max(observed_at) AS last_seen,
           min(substr(trace_id, 17, 3)) AS low_64, max(substr(trace_id, 17, 3)) AS high_64,
           min(substr(trace_id, 18, 3)) AS low_60, max(substr(trace_id, 18, 3)) AS high_60
    FROM jobs
    WHERE observed_at >= $from
    GROUP BY service
), bounded AS (
    SELECT service, traces, last_seen,
           CASE WHEN high_64 < high_60 THEN low_64 ELSE low_60 END AS low, least(high_64, high_60) AS high
    FROM ids
), ratios AS (
    SELECT service, traces, last_seen,
           (strpos('123456789abcdef', substr(high, 1, 1)) * 256 + strpos('123456789abcdef', substr(high, 2, 1)) * 16
            + strpos('123456789abcdef', substr(high, 3, 1)) + 1) / 4096.0 AS ratio
    FROM bounded
    -- Ids that are counted up, or whose bits are fixed as in a UUID, do not spread from zero.
    WHERE low < high AND low < '1'
), declared AS (
    SELECT service, count(*) AS spans, max(trace_state) AS trace_state, max(observed_at) AS last_seen
    FROM spans
    WHERE observed_at >= $from AND job_key IS NOT NULL AND trace_state ~ '(^|,) *ot=([^,]*;)?th:0*[1-9a-f]'
    GROUP BY service
)
SELECT service, traces, ratio, NULL AS spans, NULL AS trace_state, last_seen
FROM ratios
-- The chance that so many random ids all lie under the ratio.
WHERE traces >= 20 AND power(ratio, CAST(traces AS DOUBLE)) < 1e-9
UNION ALL
SELECT service, NULL, NULL, spans, trace_state, last_seen FROM declared
ORDER BY service
