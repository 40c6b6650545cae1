#!lua flags=allow-oom
-- Settles the namespace's format and scale, and returns them.
local format, scale, insist = ARGV[2], ARGV[3], ARGV[4] == '1'
local stored_format, stored_scale, rated = unpack(call('HMGET', meta, 'format', 'scale', 'rated'))

if not stored_format or (stored_format == format and insist and not rated) then
  call('HSET', meta, 'format', format, 'scale', scale)
  stored_format, stored_scale = format, scale
end
if stored_format == format then
  -- The entry tells running workers the scale. It also puts the opener's position past that of any stored
  -- row, even one that was computed from history that Redis has since lost.
  append_to_log('scale', stored_scale)
end
return {stored_format, stored_scale}
