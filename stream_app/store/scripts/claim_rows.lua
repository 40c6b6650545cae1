#!lua flags=allow-oom
-- Puts a learn worker's row settings in force, unless a live one has those that are. The rows of the earlier
-- settings, in KEYS[4] onwards, go with them.
local workers, wanted, forget_after = KEYS[3], ARGV[1], ARGV[2] * 1e6
local scale, in_force, upgrading = unpack(call('HMGET', meta, 'scale', 'row_settings', 'upgrading'))
if not scale or upgrading or in_force == wanted then return end

if in_force then
  local reports, now = call('HGETALL', workers), microseconds_now()
  for index = 2, #reports, 2 do
    local seen_at, report = reports[index]:match('(%d+) (.*)')
    report = cjson.decode(report)
    if report.role == 'learn' and report.row_settings == in_force and seen_at + forget_after >= now then return end
  end
  call('UNLINK', unpack(KEYS, 4))
end
call('HSET', meta, 'row_settings', wanted)
call('HSET', meta, 'rows_from', announce_settings())
