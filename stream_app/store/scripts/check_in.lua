#!lua flags=allow-oom
-- Records that a worker is alive, forgets those that are not, and trims the log by age.
-- It runs on a full Redis, which trimming relieves.
local workers, now = KEYS[3], microseconds_now()
local worker, report, forget_after, log_retention = ARGV[1], ARGV[2], ARGV[3] * 1e6, ARGV[4] * 1e6
call('HSET', workers, worker, whole(now) .. ' ' .. report)

local reports = call('HGETALL', workers)
for index = 2, #reports, 2 do
  if reports[index]:match('%d+') + forget_after < now then call('HDEL', workers, reports[index - 1]) end
end
call('XTRIM', log, 'MINID', whole(math.max(0, now - log_retention)))
