-- Hosts on which jobs start before they were dispatched.
-- @param from The earliest arrival to look at.
SELECT service, split_part(worker, ':', 1) AS host, count(*) AS attempts, max(skew_ms) AS skew_ms,
       max(observed_at) AS last_seen
FROM attempts
WHERE observed_at >= $from AND skew_ms >= 100
GROUP BY 1, 2
ORDER BY skew_ms DESC, service
