#!lua
-- Make a staged submission the batch's current one, and start it.
local key = K.SUBMISSION:format(args.submission)
local s = read(key, 'batch', 'state', 'lane', 'total', 'completed')
if tonumber(s.total) ~= args.total then return 0 end
if s.state ~= 'staging' then return 1 end

local batch = K.BATCH:format(s.batch)
local b = read(batch, 'current', 'name', 'identity')
call('HSET', batch, 'current', args.submission)
if b.current and not call('ZSCORE', K.HOLDS, b.current) then drop(b.current) end
if args.budget then call('HSET', batch, 'budget', args.budget) end
if args.keep then call('HSET', batch, 'keep', args.keep) else call('HDEL', batch, 'keep') end
if b.identity then
  call('HSET', K.IDENTITIES, b.identity, s.batch)
  call('HSET', K.NAMES, b.name, s.batch)
else
  call('ZREM', K.HOLDS, args.submission) -- nothing can replace it
end
call('ZADD', K.BATCHES, now, s.batch)
call('ZREM', K.EXPIRY, s.batch)
call('HSET', key, 'submitted', now, 'reused', s.completed, 'ended_before', s.completed)
set_state(args.submission, 'active')
dispatch(s.lane)
return 1
