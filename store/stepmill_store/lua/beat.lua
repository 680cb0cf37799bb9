#!lua flags=allow-oom
-- A worker's heartbeat: renew its leases, and take back those of the dead. Without `info`, the worker is leaving.
-- Returns the tokens of the jobs it has lost and of those that are cancelled, and how many leases it took back.

-- A silence of all workers may be Redis's own outage: the living get one lease to come back before any is reaped.
local clock = read(K.CLOCK, 'beat', 'calm_until')
if clock.beat and now - clock.beat > args.lease / 2 then
  clock.calm_until = now + args.lease
  call('HSET', K.CLOCK, 'calm_until', clock.calm_until)
end
call('HSET', K.CLOCK, 'beat', now)
local calm = now < tonumber(clock.calm_until or 0)

local lost, cancelled, batch_states = {}, {}, {}
for token, job in pairs(args.leases) do
  if call('HGET', K.JOB:format(job), 'token') == token then
    call('ZADD', K.LEASES, now + args.lease, job)
    local batch = batch_of(job)
    batch_states[batch] = batch_states[batch] or state_of(current_of(batch))
    if batch_states[batch] == 'cancelled' then cancelled[#cancelled + 1] = token end
  else
    lost[#lost + 1] = token
  end
end

if args.info then
  call('HSET', K.WORKERS, args.worker, cjson.encode({
    info = args.info, lane = args.lane, slots = args.slots, alive_until = now + args.lease,
  }))
else
  call('HDEL', K.WORKERS, args.worker)
end
local lanes, workers = {}, call('HGETALL', K.WORKERS)
for i = 1, #workers, 2 do
  local w = cjson.decode(workers[i + 1])
  if w.alive_until < now and not calm then
    call('HDEL', K.WORKERS, workers[i])
  else
    local lane = lanes[w.lane] or { slots = 0, smallest = w.slots }
    lanes[w.lane] = { slots = lane.slots + w.slots, smallest = math.min(lane.smallest, w.slots) }
  end
end
for lane, workers_of_lane in pairs(lanes) do call('HSET', K.LANES, lane, cjson.encode(workers_of_lane)) end

for _, lane in ipairs(call('HKEYS', K.LANES)) do
  for _, track in ipairs({ lane, lane .. '/1' }) do
    local sent = K.SENT:format(track)
    if lanes[lane] then
      -- A message that has left the queue is either about to be claimed, or died with the worker that popped it.
      local popped = (call('HGET', K.PUSHED, track) or 0) - call('LLEN', K.CELERY:format(track))
      for _, job in ipairs(call('ZRANGE', sent, '-inf', popped, 'BYSCORE')) do
        call('ZREM', sent, job)
        call('ZADD', K.LEASES, now + args.lease / 2, job)
      end
    else
      for _, job in ipairs(call('ZREVRANGE', sent, 0, -1)) do recover(job) end
      call('DEL', K.CELERY:format(track), sent)
      call('HDEL', K.PUSHED, track)
      call('HDEL', K.LANES, lane)
    end
  end
end

local reaped = 0
for _, job in ipairs(calm and {} or due(K.LEASES, 1000)) do
  if recover(job) then reaped = reaped + 1 end
end
return { lost, cancelled, reaped }
