#!lua flags=allow-oom
-- Clear away what killed producers left, and batches past their `--keep`.
if now >= tonumber(call('HGET', K.CLOCK, 'calm_until') or 0) then
  for _, submission in ipairs(due(K.HOLDS, 20)) do let_go(submission) end
end
for _, batch in ipairs(due(K.EXPIRY, 20)) do
  if not erase(batch) then break end
end
