#!lua flags=allow-oom
-- Records that a worker is alive and how far it has followed the log, and trims the log by age.
-- It runs on a full Redis, which trimming relieves.
local worker, position, forget_after, log_retention = ARGV[2], ARGV[3], ARGV[4] * 1e6, ARGV[5] * 1e6
local workers, now = prefix .. 'workers', microseconds_now()
call('HSET', workers, worker, whole(now) .. ' ' .. position)

local reports = call('HGETALL', workers)
for index = 2, #reports, 2 do
  if reports[index]:match('%d+') + forget_after < now then call('HDEL', workers, reports[index - 1]) end
end
call('XTRIM', prefix .. 'log', 'MINID', whole(math.max(0, now - log_retention)))
