local RANK = { high = 0, normal = 1, low = 2 }

local function track_of(lane, priority) return priority == 'single' and lane or lane .. '/1' end

-- Give an active submission its place in line. Single jobs go by age. Batches go by priority and then by how few
-- jobs they have in flight, which shares the slots evenly however long each batch's jobs are.
local function line_up(submission)
  local s = read(K.SUBMISSION:format(submission), 'batch', 'state', 'lane', 'priority', 'submitted')
  if not s.lane then return end
  local ready = K.READY:format(track_of(s.lane, s.priority))
  if s.state ~= 'active' or call('EXISTS', K.QUEUE:format(submission)) == 0 then
    call('ZREM', ready, submission)
  elseif s.priority == 'single' then
    call('ZADD', ready, s.submitted, submission)
  else
    local b = read(K.BATCH:format(s.batch), 'sent', 'running')
    call('ZADD', ready, RANK[s.priority] * 1e9 + (b.sent or 0) + (b.running or 0), submission)
  end
end

local function step_out(submission)
  local s = read(K.SUBMISSION:format(submission), 'lane', 'priority')
  if s.lane then call('ZREM', K.READY:format(track_of(s.lane, s.priority)), submission) end
end

local function note_wait(submission, kind, model, till)
  call('HSET', K.SUBMISSION:format(submission), 'wait', kind, 'model', model, 'wait_until', till)
end

-- Tell listeners once that the submission is paused or over, when its last running job has stopped.
local function announce(submission)
  local key = K.SUBMISSION:format(submission)
  local s = read(key, 'batch', 'state', 'reason', 'total', 'completed', 'failed', 'cancelled', 'ended')
  if not s.state or s.state == 'staging' or s.ended then return end
  local open = s.total - s.completed - s.failed - s.cancelled
  if open > 0 and s.state == 'active' then return end
  local b = read(K.BATCH:format(s.batch), 'current', 'running', 'keep')
  if open > 0 and tonumber(b.running or 0) > 0 then return end
  call('HSET', key, 'ended', now)
  local paused = open > 0 and s.state == 'paused'
  if b.keep and b.current == submission and not paused then call('ZADD', K.EXPIRY, now + b.keep, s.batch) end
  call('PUBLISH', K.EVENTS:format(s.batch, 'batch'), cjson.encode({
    event = paused and 'BatchPaused' or 'BatchCompleted', batch_id = s.batch, created_at = now,
    total = tonumber(s.total), completed = tonumber(s.completed), failed = tonumber(s.failed),
    cancelled = s.cancelled + (paused and 0 or open), reason = paused and s.reason or nil,
  }))
end

local function set_state(submission, state, reason)
  local key = K.SUBMISSION:format(submission)
  call('HSET', key, 'state', state, 'reason', reason or '')
  call('HDEL', key, 'ended', 'wait')
  line_up(submission)
  announce(submission)
end

-- Count an ended job in, or with -1 out again. `failure` is nil for a completed job.
local function tally(submission, failure, change)
  local key = K.SUBMISSION:format(submission)
  if not failure then
    call('HINCRBY', key, 'completed', change)
  elseif failure == 'cancelled' then
    call('HINCRBY', key, 'cancelled', change)
  else
    call('HINCRBY', key, 'failed', change)
    call('HINCRBY', key, 'failed:' .. failure, change)
  end
end

local function drop(submission)
  local key = K.SUBMISSION:format(submission)
  local batch = call('HGET', key, 'batch')
  step_out(submission)
  call('ZREM', K.HOLDS, submission)
  call('ZREM', K.ASLEEP, submission)
  if not batch then return end
  call('SREM', K.SUBMISSIONS:format(batch), submission)
  call('UNLINK', key, K.ROWS:format(submission), K.TASKS:format(submission), K.QUEUE:format(submission))
end
