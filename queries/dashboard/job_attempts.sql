-- One job's attempts.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param job_key The job.
SELECT * FROM attempts WHERE job_key = $job_key AND time >= $from AND time < $to ORDER BY attempt
