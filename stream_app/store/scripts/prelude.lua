-- The start of every script. layout.py describes the keys, and each that a script touches is in KEYS.
local call, meta, log = redis.call, KEYS[1], KEYS[2]

-- Lua's own way of writing a number keeps only 14 digits, and Redis 7.2 would pass 100000000 on as 1e+8.
local function whole(number)
  return string.format('%.0f', number)
end

local function microseconds_now()
  local time = call('TIME')
  return time[1] * 1e6 + time[2]
end

-- Each entry names the one before it, so that a follower sees when the log was trimmed, flushed or put back.
local function append_to_log(...)
  local previous = call('HGET', meta, 'head') or '0'
  local position = whole(math.max(microseconds_now(), previous + 1))
  call('XADD', log, position .. '-0', 'previous', previous, ...)
  call('HSET', meta, 'head', position)
  return position
end

-- Tells running workers the settings in force. It also puts the writer's position past that of any stored
-- row, even one that was computed from history that Redis has since lost.
local function announce_settings()
  local scale, row_settings = unpack(call('HMGET', meta, 'scale', 'row_settings'))
  return append_to_log('scale', scale, 'row_settings', row_settings or '')
end
