-- Dispatch keeps a short window of messages in Celery's queue. Priority, fairness and admission are decided here.
local HORIZON = 0.3 -- seconds: a job is not started unless its model can take a call this soon
local NAP = 0.5 -- seconds: the longest that a throttled submission goes without a look
local MOST = 512 -- jobs looked at in one call, so that Redis is never held up
local FIRST_WAVE = 64 -- jobs
local BUNDLE = 16 -- jobs in one message, at most

-- Celery's message protocol 2 in kombu's envelope. Written here, a dispatch and its message are one atomic step.
local function message(lane, jobs, single)
  return cjson.encode({
    body = cjson.encode({ jobs, { single = single }, cjson.null }),
    ['content-type'] = 'application/json', ['content-encoding'] = 'utf-8',
    headers = { lang = 'py', task = 'stepmill.job', id = jobs[1] },
    properties = { delivery_tag = jobs[1], delivery_info = { exchange = '', routing_key = K.CELERY:format(lane) } },
  })
end

-- Whether the calls in flight, and those of jobs already on their way, have reserved all that is left of the budget.
local function budget_is_taken(b, in_flight)
  if not b.last_asked or in_flight == 0 then return false end
  local left = b.budget - (b.cost or 0) - (b.forfeit or 0) - (b.reserved or 0)
  return (in_flight - (b.reservations or 0) + 1) * b.last_asked > left
end

-- When a new job of this submission may start, if that is not yet. Starts are paced a little faster than calls, so
-- that a throttled batch keeps its model busy without filling the workers' slots.
local function held_until(submission, s)
  local b = read(K.BATCH:format(s.batch), 'sent', 'running', 'last_asked', 'budget', 'cost', 'forfeit', 'reserved',
    'reservations')
  local in_flight = (b.sent or 0) + (b.running or 0)
  -- A batch doubles its jobs in flight every tenth of a second, so a bad key or a low limit shows before they all run.
  if in_flight >= FIRST_WAVE * 2 ^ (10 * (now - (s.started or now))) then return now end
  if budget_is_taken(b, in_flight) then
    note_wait(submission, 'budget', s.model, now)
    return now
  end
  local p = pace_of(s.model)
  if not p then return nil end
  local at = math.max(free_at(p), p.start_at or 0)
  if at > now + HORIZON then
    note_wait(submission, 'rate_limit', s.model, at)
    return at - HORIZON
  end
  local gap = math.max(0.8 / p.calls, p.tokens and (p.used and 0.5 * p.used / p.tokens or 0.02) or 0)
  set_pace(s.model, 'start_at', math.max(now, p.start_at or 0) + gap)
end

local function send(lane, track, submission, batch, candidates)
  local jobs, number = {}, nil
  for _, job in ipairs(candidates) do
    local key = K.JOB:format(job)
    if call('HEXISTS', key, 'state') == 0 and call('HEXISTS', K.RECORDS:format(batch), job) == 0 then
      number = number or call('HINCRBY', K.PUSHED, track, 1)
      jobs[#jobs + 1] = job
      call('HSET', key, 'state', 'sent', 'submission', submission, 'track', track)
      call('ZADD', K.SENT:format(track), number, job)
    end
  end
  if not number then return 0 end
  call('SADD', K.OPEN:format(batch), unpack(jobs))
  call('HINCRBY', K.BATCH:format(batch), 'sent', #jobs)
  call('HSETNX', K.SUBMISSION:format(submission), 'started', now)
  call('LPUSH', K.CELERY:format(track), message(lane, jobs, track == lane))
  return 1
end

local function dispatch(lane)
  local workers = call('HGET', K.LANES, lane)
  if not workers then return end
  workers = cjson.decode(workers)
  local looked = 0
  for _, track in ipairs({ lane, lane .. '/1' }) do
    local waiting = call('LLEN', K.CELERY:format(track))
    local bundle = track == lane and 1 or math.max(1, math.min(BUNDLE, math.floor(workers.smallest / 16)))
    while waiting < math.max(2, workers.slots / 2 / bundle) and looked < MOST do
      local submission = call('ZRANGE', K.READY:format(track), 0, 0)[1]
      if not submission then break end
      local s = read(K.SUBMISSION:format(submission), 'batch', 'model', 'started')
      local till = held_until(submission, s)
      if till then
        call('ZREM', K.READY:format(track), submission)
        call('ZADD', K.ASLEEP, math.min(till, now + NAP), submission)
        looked = looked + 1
      else
        -- Only a long queue is bundled: a short one must spread over the workers.
        local queue = K.QUEUE:format(submission)
        local size = pace_of(s.model) and 1 or math.min(bundle, math.ceil(call('LLEN', queue) / 32))
        waiting = waiting + send(lane, track, submission, s.batch, call('LPOP', queue, math.max(size, 1)) or {})
        line_up(submission)
        looked = looked + math.max(size, 1)
      end
    end
  end
end
