-- A service that reported attempts steadily has been silent for three times its longest pause in two days.
-- @param to The time of the evaluation.
-- @param window = 600 The shortest silence, in seconds.
WITH minutes AS (
    SELECT DISTINCT application, environment, service, to_unixtime(observed_at) / 60 AS active_minute
    FROM attempts
    WHERE observed_at > $to::timestamptz - INTERVAL '48 hours' AND observed_at <= $to
      AND NOT imported AND NOT inferred
), pauses AS (
    SELECT *,
           active_minute - lag(active_minute) OVER (PARTITION BY application, environment, service
                                                    ORDER BY active_minute) AS pause
    FROM minutes
), senders AS (
    SELECT application, environment, service,
           count(*) AS samples,
           60 * coalesce(max(pause), 0) AS longest_pause,
           greatest(to_unixtime($to::timestamptz) - 60 * (max(active_minute) + 1), 0) AS value
    FROM pauses
    GROUP BY application, environment, service
)
SELECT *,
       greatest($window, 3 * longest_pause) AS max_patience,
       CASE WHEN value > greatest($window, 3 * longest_pause) THEN 1 ELSE 0 END AS hits
FROM senders
-- Any later, and the pause before its last daily run would have left the two days.
WHERE value < 12 * 3600
