-- The files of this folder stand before every script. ARGV[1] is the script's arguments as JSON.
local call = redis.call
local args = cjson.decode(ARGV[1])
local time = call('TIME')
local now = time[1] + time[2] / 1e6

local function batch_of(job) return job:match('^[^-]+') end

-- Named fields of a hash, as a table without the missing ones.
local function read(key, ...)
  local names, fields = { ... }, {}
  for i, value in ipairs(call('HMGET', key, ...)) do fields[names[i]] = value or nil end
  return fields
end

local function due(key, most) return call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', 0, most) end

local function current_of(batch) return call('HGET', K.BATCH:format(batch), 'current') end

local function state_of(submission) return submission and call('HGET', K.SUBMISSION:format(submission), 'state') end

-- The submissions that have this job among their rows.
local function askers(job)
  local found = {}
  for _, submission in ipairs(call('SMEMBERS', K.SUBMISSIONS:format(batch_of(job)))) do
    if call('HEXISTS', K.TASKS:format(submission), job) == 1 then found[#found + 1] = submission end
  end
  return found
end
