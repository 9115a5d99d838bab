-- The environments and applications that had jobs in a range.
-- @param from The range's start, in RFC 3339.
-- @param to The range's end.
SELECT DISTINCT environment, application FROM jobs WHERE time >= $from AND time < $to
