#!lua flags=allow-oom
-- Settles the namespace's format and scale, and returns them. Until the first rating, a scale gives way to one
-- that has at least its authority: 0 for a default, 1 for an export's, and 2 for one in a worker's settings.
local format, scale, authority, insist = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1'
local stored_format, stored_scale, stored_authority, rated =
  unpack(call('HMGET', meta, 'format', 'scale', 'scale_authority', 'rated'))

local may_replace = authority >= tonumber(stored_authority or 0) and (scale == stored_scale or (insist and not rated))
if not stored_format or (stored_format == format and may_replace) then
  call('HSET', meta, 'format', format, 'scale', scale, 'scale_authority', authority)
  stored_format, stored_scale = format, scale
end
if stored_format == format then announce_settings() end
return {stored_format, stored_scale}
