#!lua
-- Let a batch go on. It moves to the caller's lane if its own has no worker, or is an earlier one of the caller's.
local current = state_of(args.submission) and args.submission or current_of(args.batch)
if not current then return end
if args.budget then call('HSET', K.BATCH:format(args.batch), 'budget', args.budget) end
local key = K.SUBMISSION:format(current)
local s = read(key, 'lane', 'total', 'completed', 'failed', 'cancelled')
local ended = s.completed + s.failed + s.cancelled
if ended == tonumber(s.total) then return end
if args.own_lanes[s.lane] or call('HEXISTS', K.LANES, s.lane) == 0 then
  step_out(current)
  s.lane = args.lane
  call('HSET', key, 'lane', s.lane)
end
call('ZREM', K.EXPIRY, args.batch)
call('HSET', key, 'ended_before', ended)
call('HDEL', key, 'started')
set_state(current, 'active')
dispatch(s.lane)
