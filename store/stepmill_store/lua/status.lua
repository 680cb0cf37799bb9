#!lua flags=no-writes
-- One consistent view of a batch: through the given submission while that exists, else through the current one.
local state = state_of(args.submission)
local submission = state and state ~= 'staging' and args.submission or current_of(args.batch)
if not submission then return nil end
return {
  submission, tostring(now), call('HGETALL', K.BATCH:format(args.batch)),
  call('HGETALL', K.SUBMISSION:format(submission)), call('HVALS', K.WORKERS),
}
