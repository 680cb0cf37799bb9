#!lua flags=allow-oom
-- All that one worker process has to write, for any number of jobs. A full Redis still takes it: it is paid for.
local PATIENCE = 2 -- seconds that a call may wait for its turn in a worker's slot
local SUSPECT = 2 -- lost leases, after which a job is watched as the possible cause

local steps = {}

-- Take the lease. A second message for the same job finds it taken; the same claim sent again is answered again.
function steps.claim(op)
  local job, key = op.job, K.JOB:format(op.job)
  local j = read(key, 'state', 'token', 'submission', 'track', 'seq', 'lost')
  if j.token ~= op.token and j.state ~= 'sent' then return { 'taken' } end
  local s = read(K.SUBMISSION:format(j.submission), 'state', 'strategy')
  if s.state ~= 'active' then
    recover(job)
    return { 'taken' }
  elseif j.token ~= op.token then
    call('ZREM', K.SENT:format(j.track), job)
    call('ZADD', K.LEASES, now + args.lease, job)
    call('HSET', key, 'token', op.token)
    if tonumber(j.lost or 0) < SUSPECT then call('HSET', key, 'at_risk', 1) end
    move(job, 'sent', 'running')
  end
  local task = call('HGET', K.TASKS:format(j.submission), job)
  if not (j.seq or j.lost) then return { 'ok', j.submission, s.strategy, task } end
  return { 'ok', j.submission, s.strategy, task, call('HGETALL', key), call('LRANGE', K.LOG:format(job), 0, -1) }
end

-- A suspect has its turn to run: if its process dies from here on, that counts against it.
function steps.try(op)
  call('HSET', K.JOB:format(op.job), 'at_risk', 1)
  return { 'ok' }
end

-- Decide whether a model call may go, and reserve its dollars and its turn.
function steps.admit(op, submission)
  if state_of(submission) ~= 'active' then return { 'stop' } end
  unreserve(op.job)
  local batch = K.BATCH:format(batch_of(op.job))
  local b = read(batch, 'budget', 'cost', 'forfeit', 'reserved', 'reservations')
  if b.budget then
    if not op.dollars then
      set_state(submission, 'paused', 'the batch has a budget, but the price of ' .. op.model .. ' is not known')
      return { 'stop' }
    end
    local left = b.budget - (b.cost or 0) - (b.forfeit or 0)
    local alone = tonumber(b.reservations or 0) == 0
    if alone and op.least > left then
      set_state(submission, 'paused', ('the budget of $%g does not cover another call'):format(b.budget))
      return { 'stop' }
    end
    call('HSET', batch, 'last_asked', op.dollars)
    if not alone and op.dollars > left - b.reserved then return { 'stop' } end
  end
  local wait, pace = 0, pace_of(op.model)
  if pace then
    if free_at(pace) > now + PATIENCE and not op.patient then
      note_wait(submission, 'rate_limit', op.model, free_at(pace))
      return { 'stop' }
    end
    wait = take_turn(op.model, op.tokens) - now
  end
  if b.budget then
    call('HSET', K.JOB:format(op.job), 'reserved', op.dollars)
    call('HINCRBY', batch, 'reservations', 1)
    call('HINCRBYFLOAT', batch, 'reserved', op.dollars)
  end
  return { 'ok', tostring(wait) }
end

-- Hand the job back: at once, or parked for `delay` seconds. With `pause`, its submission stops for that reason.
function steps.release(op, submission)
  local job = op.job
  if op.pause and state_of(submission) == 'active' then set_state(submission, 'paused', op.pause) end
  if op.delay then
    end_lease(job, 'parked')
    call('ZADD', K.PARKED, now + op.delay, job)
    call('HSET', K.BATCH:format(batch_of(job)), 'parked_until', now + op.delay)
  else
    end_lease(job, nil)
    requeue(job)
  end
  if state_of(current_of(batch_of(job))) == 'cancelled' then
    call('HSET', K.JOB:format(job), 'seq', op.ending_seq)
    call('PUBLISH', K.EVENTS:format(batch_of(job), job), op.ending)
  end
  announce_all(batch_of(job))
  return { 'ok' }
end

-- End the job with its record. One that has no answer keeps its journal, for a retry.
function steps.finish(op)
  local job, batch = op.job, batch_of(op.job)
  end_lease(job, nil)
  call('HSET', K.RECORDS:format(batch), job, ARGV[op.record])
  if op.failure then
    call('HSET', K.FAILED:format(batch), job, op.failure)
    call('HSET', K.JOB:format(job), 'seq', op.ending_seq)
  else
    call('UNLINK', K.JOB:format(job), K.LOG:format(job))
    call('SREM', K.OPEN:format(batch), job)
  end
  call('PUBLISH', K.EVENTS:format(batch, job), op.ending)
  for _, submission in ipairs(askers(job)) do tally(submission, op.failure, 1) end
  return { 'ok' }
end

local function account(job, spend)
  local batch = K.BATCH:format(batch_of(job))
  unreserve(job)
  return_tokens(spend.model, spend.reserved, spend.input + spend.output)
  if spend.broken then
    if spend.cost then call('HINCRBYFLOAT', batch, 'forfeit', spend.cost) end
    return
  end
  call('HINCRBY', batch, 'calls', 1)
  call('HINCRBY', batch, 'input_tokens', spend.input)
  call('HINCRBY', batch, 'output_tokens', spend.output)
  if spend.cost then call('HINCRBYFLOAT', batch, 'cost', spend.cost) else call('HSET', batch, 'unpriced', 1) end
  if spend.estimated then call('HSET', batch, 'estimated', 1) end
end

-- Store and publish what the job has done since its last write.
local function note(op)
  local job, key = op.job, K.JOB:format(op.job)
  local completes = op.step == 'finish' and not op.failure -- its journal and log are about to go
  if op.spend then account(job, op.spend) end
  if not completes then
    call('HSET', key, 'op', op.number, 'seq', op.seq, unpack(op.fields or {}))
    if op.forget then call('HDEL', key, unpack(op.forget)) end
  end
  local channel = K.EVENTS:format(batch_of(job), job)
  for _, event in ipairs(op.events or {}) do
    if not completes then call('RPUSH', K.LOG:format(job), event) end
    call('PUBLISH', channel, event)
  end
end

local function apply(op)
  if op.step == 'claim' then return steps.claim(op) end
  local j = read(K.JOB:format(op.job), 'token', 'op', 'submission')
  if j.token ~= op.token then
    local ended = op.step == 'finish' and call('HGET', K.RECORDS:format(batch_of(op.job)), op.job) == ARGV[op.record]
    return { ended and 'ok' or 'lost' }
  end
  if tonumber(j.op or 0) < op.number then note(op) end -- not so when a batch is sent again after a lost reply
  return op.step and steps[op.step](op, j.submission) or { 'ok' }
end

local answers, ended, claimed = {}, {}, false
for i, op in ipairs(args.ops) do
  -- Lua does not roll back, so one job's fault must not keep the others from their answers.
  local fine, answer = pcall(apply, op)
  answers[i] = fine and answer or { 'error', type(answer) == 'table' and answer.err or tostring(answer) }
  if op.step == 'finish' then ended[batch_of(op.job)] = true end
  claimed = claimed or op.step == 'claim'
end
for batch in pairs(ended) do
  for _, submission in ipairs(call('SMEMBERS', K.SUBMISSIONS:format(batch))) do
    announce(submission)
    line_up(submission)
  end
end
if claimed and args.lane then dispatch(args.lane) end
return answers
