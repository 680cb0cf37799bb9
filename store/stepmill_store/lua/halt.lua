#!lua flags=allow-oom
-- Pause or cancel a batch. Queued jobs are not touched, so a million take as long as one.
for _, submission in ipairs(call('SMEMBERS', K.SUBMISSIONS:format(args.batch))) do
  local s = read(K.SUBMISSION:format(submission), 'state', 'ended')
  if (s.state == 'active' and not s.ended) or (s.state == 'paused' and args.state == 'cancelled') then
    set_state(submission, args.state, args.reason)
  end
end
