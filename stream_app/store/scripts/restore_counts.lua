#!lua
-- Merges counts from an export. Each only ever grows, so the larger is the later, and twice is as once.
local experiments, key = unpack(KEYS, 3)
local id, served_at, fields, counts = unpack(cmsgpack.unpack(ARGV[1]))

local function raise(hash, field, value)
  if value > tonumber(call('HGET', hash, field) or -1) then call('HSET', hash, field, whole(value)) end
end

raise(experiments, id, served_at)
for name, value in pairs(fields) do call('HSETNX', key, name, value) end
for field, count in pairs(counts) do raise(key, field, count) end
