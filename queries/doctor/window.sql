-- How far back the doctor looks: the newest minutes since $from that hold about $max_jobs jobs.
-- @param from The earliest arrival to look at.
-- @param max_jobs = null No limit when null.
WITH minutes AS (
    SELECT date_trunc('minute', observed_at) AS minute, count(*) AS jobs
    FROM jobs
    WHERE observed_at >= $from
    GROUP BY 1
), counted AS (
    SELECT minute, jobs, sum(jobs) OVER (ORDER BY minute DESC) AS jobs_since
    FROM minutes
)
SELECT coalesce(sum(jobs), 0) AS jobs, min(minute) FILTER (WHERE jobs_since >= $max_jobs) AS cut_at
FROM counted
WHERE $max_jobs IS NULL OR jobs_since - jobs < $max_jobs
