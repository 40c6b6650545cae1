-- The start of every script. ARGV[1] is the namespace's key prefix; layout.py describes the keys.
local call, prefix = redis.call, ARGV[1]
local meta = prefix .. 'meta'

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
  call('XADD', prefix .. 'log', position .. '-0', 'previous', previous, ...)
  call('HSET', meta, 'head', position)
  return position
end
