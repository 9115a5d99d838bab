-- One job's LLM calls.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
-- @param job_key The job.
SELECT * FROM llm_calls WHERE job_key = $job_key AND time >= $from AND time < $to ORDER BY time
