#!lua flags=allow-oom
-- Shuts format 1's workers out, and starts format 2 with what needs no conversion. KEYS[3] is format 1's `meta`,
-- and the keys after it are pairs of an old name and a new one. `upgrading` holds the time of format 1's last change.
local old_meta, format = KEYS[3], ARGV[1]
if call('HGET', old_meta, 'format') ~= '1' then return end

call('HSET', meta, 'format', format, 'upgrading', call('HGET', old_meta, 'changed_at') or 1)
for _, name in ipairs({'scale', 'rated', 'head', 'changed_at', 'dead_letters', 'lost_records'}) do
  local value = call('HGET', old_meta, name)
  if value then call('HSETNX', meta, name, value) end
end
for index = 4, #KEYS, 2 do
  if call('EXISTS', KEYS[index]) == 1 then call('RENAMENX', KEYS[index], KEYS[index + 1]) end
end
-- Without a scale there they can store no event, and without a head they load again, and so meet the format.
call('DEL', old_meta)
call('HSET', old_meta, 'format', format)
