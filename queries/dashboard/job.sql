-- One job.
-- @param job_key The job.
SELECT *, max_wait_ms(queue, job_name) AS promise_ms FROM jobs WHERE job_key = $job_key
