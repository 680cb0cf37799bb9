#!lua flags=no-writes
-- How these jobs stand: the record of one that has ended, else its state, its spend so far, its `seq` and its log.
local views = {}
for i, job in ipairs(args.jobs) do
  views[i] = call('HGET', K.RECORDS:format(batch_of(job)), job)
  if not views[i] and call('EXISTS', K.JOB:format(job)) == 1 then
    views[i] = { call('HMGET', K.JOB:format(job), 'state', 'spent', 'seq'), call('LRANGE', K.LOG:format(job), 0, -1) }
  end
end
return views
