#!lua
-- A worker's frequent call: learn from the providers' answers, wake what has waited, and dispatch.
-- Returns how many single jobs are waiting for a slot. A full Redis refuses it, and so no more jobs start.
local FEWEST = 3 -- refusals in a window before a limit is suspected
local SLOWEST = 0.1 -- calls a second

-- Set the next window's rate from the last one's. After a cut, one window lets earlier calls drain. What is refused
-- in the next is not our doing: it is taken as noise, so that a provider that refuses at random isn't starved.
local function next_rate(w, seconds)
  local rate, taken, share = w.learned, w.accepted / seconds, w.refused / (w.accepted + w.refused)
  w.clean = (w.clean or 0) + 1
  if w.clean == 2 and share < 0.25 then w.noise = math.min(0.25, 2 * share) end
  if w.first then
    w.clean = 0
    return math.max(taken * 0.97, rate / 2)
  elseif share > (w.clean == 1 and 0.25 or w.noise or 0) then
    w.clean = 0
    return math.min(rate * 0.97, math.max(taken * 0.97, rate / 2))
  elseif w.clean > 10 and rate > 4 * taken then
    return nil -- far above what is asked of it
  end
  return rate * (1 + math.min(1, 0.005 * 2 ^ w.clean))
end

local function learn(model, report)
  local key = K.PACE:format(model)
  local w = read(key, 'since', 'accepted', 'refused', 'learned', 'clean', 'noise', 'first')
  for name, value in pairs(w) do w[name] = tonumber(value) end
  w.since, w.accepted, w.refused = w.since or now, (w.accepted or 0) + report.accepted, (w.refused or 0) + report.refused
  if not w.learned and w.refused >= FEWEST then
    w.learned, w.first = report.advertised or math.max(w.accepted, 5), 1
  end
  local seconds = now - w.since
  if seconds >= 1 and (w.accepted + w.refused >= 5 or seconds >= 10) then
    if w.learned then
      if w.accepted == 0 and report.retry_after then call('HSET', key, 'blocked', now + report.retry_after) end
      local rate = next_rate(w, seconds)
      w.learned = rate and math.max(rate, SLOWEST)
    end
    w.since, w.accepted, w.refused, w.first = now, 0, 0, nil
  end
  call('HDEL', key, 'learned', 'first')
  for name, value in pairs(w) do call('HSET', key, name, value) end
  call('EXPIRE', key, PACE_TTL)
end

for model, report in pairs(args.reports) do learn(model, report) end
for _, job in ipairs(due(K.PARKED, 200)) do
  call('ZREM', K.PARKED, job)
  move(job, 'parked', nil)
  requeue(job)
end
for _, submission in ipairs(due(K.ASLEEP, 200)) do
  call('ZREM', K.ASLEEP, submission)
  line_up(submission)
end
dispatch(args.lane)
return call('LLEN', K.CELERY:format(args.lane))
