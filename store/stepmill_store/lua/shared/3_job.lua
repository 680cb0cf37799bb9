-- A job's states are sent, running and parked. One with no state is queued, or has ended if it has a record.
-- The batch counts its jobs in each state.
local function move(job, from, to)
  local batch, key = K.BATCH:format(batch_of(job)), K.JOB:format(job)
  if from then call('HINCRBY', batch, from, -1) end
  if to then
    call('HINCRBY', batch, to, 1)
    call('HSET', key, 'state', to)
  else
    call('HDEL', key, 'state')
  end
end

-- Put a job that nobody has back at the front of the queue.
local function requeue(job)
  for _, submission in ipairs(askers(job)) do
    call('LPUSH', K.QUEUE:format(submission), job)
    line_up(submission)
  end
end

-- Give the dollars reserved for a job's call back to its batch. Returns how many they were.
local function unreserve(job)
  local key, batch = K.JOB:format(job), K.BATCH:format(batch_of(job))
  local reserved = call('HGET', key, 'reserved')
  if not reserved then return 0 end
  call('HDEL', key, 'reserved')
  if call('HINCRBY', batch, 'reservations', -1) == 0 then
    call('HDEL', batch, 'reserved')
  else
    call('HINCRBYFLOAT', batch, 'reserved', -reserved)
  end
  return tonumber(reserved)
end

local function end_lease(job, to)
  unreserve(job)
  call('ZREM', K.LEASES, job)
  call('HDEL', K.JOB:format(job), 'token', 'op', 'at_risk')
  move(job, 'running', to)
end

local function announce_all(batch)
  for _, submission in ipairs(call('SMEMBERS', K.SUBMISSIONS:format(batch))) do announce(submission) end
end

-- Take back a job whose message or worker is gone.
local function recover(job)
  local key = K.JOB:format(job)
  local j = read(key, 'state', 'at_risk', 'track')
  call('ZREM', K.LEASES, job)
  if j.state == 'sent' then
    call('ZREM', K.SENT:format(j.track), job)
    move(job, 'sent', nil)
  elseif j.state == 'running' then
    -- The call in flight may have been billed, so the budget counts all of it.
    call('HINCRBYFLOAT', K.BATCH:format(batch_of(job)), 'forfeit', unreserve(job))
    if j.at_risk then call('HINCRBY', key, 'lost', 1) end
    end_lease(job, nil)
    announce_all(batch_of(job))
  else
    return false
  end
  requeue(job)
  return j.state == 'running'
end
