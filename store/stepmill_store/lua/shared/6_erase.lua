-- Delete a batch, a bounded piece in each call. Returns whether it is gone. It stays due in EXPIRY until then, so
-- a sweep finishes what a killed producer began.
local function erase(batch)
  local key = K.BATCH:format(batch)
  local b = read(key, 'name', 'identity')
  if b.name and call('HGET', K.NAMES, b.name) == batch then call('HDEL', K.NAMES, b.name) end
  if b.identity and call('HGET', K.IDENTITIES, b.identity) == batch then call('HDEL', K.IDENTITIES, b.identity) end
  call('ZREM', K.BATCHES, batch)
  call('ZADD', K.EXPIRY, 0, batch)
  call('HDEL', key, 'current')
  for _, submission in ipairs(call('SMEMBERS', K.SUBMISSIONS:format(batch))) do drop(submission) end
  for _, job in ipairs(call('SPOP', K.OPEN:format(batch), 500)) do
    local track = call('HGET', K.JOB:format(job), 'track')
    if track then call('ZREM', K.SENT:format(track), job) end
    call('ZREM', K.LEASES, job)
    call('ZREM', K.PARKED, job)
    call('UNLINK', K.JOB:format(job), K.LOG:format(job))
  end
  if call('EXISTS', K.OPEN:format(batch)) == 1 then return false end
  call('UNLINK', key, K.RECORDS:format(batch), K.FAILED:format(batch))
  call('ZREM', K.EXPIRY, batch)
  return true
end

-- A submission outlives its producer's need for it only if it is the batch's current one.
local function let_go(submission)
  local batch = call('HGET', K.SUBMISSION:format(submission), 'batch')
  call('ZREM', K.HOLDS, submission)
  if not batch or current_of(batch) == submission then return end
  drop(submission)
  if call('EXISTS', K.SUBMISSIONS:format(batch)) == 0 then erase(batch) end
end
