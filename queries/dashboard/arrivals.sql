-- The time of the newest job, and whether any span has been kept.
SELECT
    (SELECT max(time) FROM jobs) AS last_job,
    (SELECT count(*) > 0 FROM (SELECT 1 FROM spans LIMIT 1)) AS has_spans
