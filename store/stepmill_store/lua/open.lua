#!lua
-- Begin a submission, in the batch that has this identity or in a new one. Nothing runs or shows until it is committed.
local key = K.SUBMISSION:format(args.submission)
local batch = call('HGET', key, 'batch')
if batch then return batch end

call('SET', K.FORMAT, K.FORMAT_VERSION, 'NX')
batch = args.identity and not args.fresh and call('HGET', K.IDENTITIES, args.identity)
if not batch then
  batch = args.batch
  call('HSET', K.BATCH:format(batch), 'settings', args.settings)
  if args.identity then
    call('HSET', K.BATCH:format(batch), 'identity', args.identity, 'name', args.name)
    call('HSETNX', K.IDENTITIES, args.identity, batch)
  end
end
call('HSET', key, 'batch', batch, 'state', 'staging', 'lane', args.lane, 'priority', args.priority,
  'model', args.model, 'strategy', args.strategy, 'total', 0, 'completed', 0, 'failed', 0, 'cancelled', 0)
if args.grader then call('HSET', key, 'grader', args.grader) end
call('SADD', K.SUBMISSIONS:format(batch), args.submission)
call('ZADD', K.HOLDS, now + args.hold, args.submission)
return batch
