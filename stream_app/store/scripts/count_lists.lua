#!lua
-- Announces a serve worker's experiment, and adds the lists that it has made. A retry adds nothing.
local experiments, key, newer, older = unpack(KEYS, 3)
local id, fields, counts, token, remembered = unpack(cmsgpack.unpack(ARGV[1]))

-- include recent

local now = whole(microseconds_now())
call('HSET', experiments, id, now)
call('HSETNX', key, 'since', now)
for name, value in pairs(fields) do call('HSETNX', key, name, value) end
if next(counts) and is_new(token, newer, older, remembered) then
  local since = call('HGET', key, 'since')
  for cell, count in pairs(counts) do call('HINCRBY', key, 'count:' .. since .. ':' .. cell, whole(count)) end
end
