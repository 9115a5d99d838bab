-- Attempts that started while an earlier attempt of the same job was still running.
-- @param from The start of the window, by arrival.
-- @param to Its end.
SELECT application, environment, queue, job_name,
       count(*) AS hits,
       make_array(min(job_key || ':' || job_id), max(job_key || ':' || job_id)) AS examples
FROM attempts
WHERE observed_at > $from AND observed_at <= $to AND NOT imported AND overlapped
GROUP BY application, environment, queue, job_name
