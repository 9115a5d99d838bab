-- How one queue's waits and run times are spread, in four bands to each power of ten.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param queue The queue.
-- @param environment = null Only this environment.
-- @param application = null Only this application.
WITH pairs AS (
    SELECT
        floor(4 * log10(CASE WHEN wait_ms < 1 THEN 1 ELSE wait_ms END))::int AS wait_band,
        floor(4 * log10(CASE WHEN exec_ms < 1 THEN 1 ELSE exec_ms END))::int AS exec_band,
        count(*) AS attempts
    FROM attempts
    WHERE time >= $from AND time < $to AND queue = $queue AND handler_ran
        AND ($environment IS NULL OR environment = $environment)
        AND ($application IS NULL OR application = $application)
    GROUP BY wait_band, exec_band
)
SELECT
    band,
    power(10.0, band / 4.0) AS from_ms,
    sum(CASE WHEN wait_band = band THEN attempts ELSE 0 END) AS waited,
    sum(CASE WHEN exec_band = band THEN attempts ELSE 0 END) AS ran
FROM pairs
JOIN generate_series(0, 48) AS bands (band) ON band = wait_band OR band = exec_band
GROUP BY band
ORDER BY band
