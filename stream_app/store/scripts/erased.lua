-- The stretches of time that are erased for each user.
local erased, erased_by_user = batch.keys.erased, {}

-- Where each starts, and its end.
local function read_erased(hash)
  local stretches = {}
  for up_to, after in (call('HGET', erased, hash) or ''):gmatch('(%d+)>?(%d*)') do
    stretches[tonumber(after) or -1] = tonumber(up_to)
  end
  return stretches
end

local function note_erased(hash, up_to, after)
  local stretches, texts = read_erased(hash), {}
  stretches[after] = max(up_to, stretches[after] or 0)
  for start, stop in pairs(stretches) do texts[#texts + 1] = whole(stop) .. (start < 0 and '' or '>' .. whole(start)) end
  call('HSET', erased, hash, table.concat(texts, ' '))
end

-- The rest is for after the batch's own erasures have been noted.
local function erasures_of(user_id)
  erased_by_user[user_id] = erased_by_user[user_id] or read_erased(redis.sha1hex(user_id))
  return erased_by_user[user_id]
end

local function is_erased(user_id, date, sent_at, counts)
  for after, up_to in pairs(erasures_of(user_id)) do
    if after < date and date <= up_to then
      -- A record from before the erasure, which was only read after it, has had all the effect that it should.
      if counts and (#batch.steps == 0 or sent_at > up_to - MILLISECOND) then erased_events = erased_events + 1 end
      return true
    end
  end
  return false
end

local function unerased(user_id, cell)
  return without(cell, function(entry) return is_erased(user_id, entry[1]) end)
end
