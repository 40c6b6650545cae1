#!lua
-- Applies one batch: the merge rule of changes.py, the popularity sums, the bookmarks and the log entry.
-- Returns 0, having changed nothing, if the batch does not start where the stored bookmarks stand.
local packed_changes = ARGV[2]
local scale, top_rating, steps, lost, dead_letters, sent, fact_values, fact_sent = unpack(cmsgpack.unpack(ARGV[3]))

local bookmarks, erased = prefix .. 'bookmarks', prefix .. 'erased'
if call('HGET', meta, 'scale') ~= scale then return 0 end
for _, step in ipairs(steps) do
  if (call('HGET', bookmarks, step[1]) or '') ~= step[2] then return 0 end
end

local opinions, facts, erasures = unpack(cmsgpack.unpack(packed_changes))
local user_ids, item_ids, times, kinds, values = unpack(opinions)
local pack, read, floor = struct.pack, struct.unpack, math.floor
local STAMP, OPINION, OPINION_BYTES = '<dI6', '<dI6Bd', 23
local RATING, UNWANTED, LIKED = 0, 1, 2
local POPULARITY_UNIT = 1e6

local function is_newer(stored, time, sent_at)
  local stored_time, stored_sent = read(STAMP, stored)
  return stored_time > time or (stored_time == time and stored_sent > sent_at)
end

-- A cell holds a rating, a mark or both. The one that is missing is ''.
local function split(cell)
  if #cell > OPINION_BYTES then return cell:sub(1, OPINION_BYTES), cell:sub(OPINION_BYTES + 1) end
  if select(3, read(OPINION, cell)) == RATING then return cell, '' end
  return '', cell
end

-- NaN, a removed rating, differs from itself.
local function in_units(value)
  return value == value and floor(value * POPULARITY_UNIT + 0.5) or 0
end

-- What a user's rating and mark add to the item's popularity.
local function share(rating, mark)
  local rated_at, value, _ = -1, 0 / 0, nil
  if rating ~= '' then rated_at, _, _, value = read(OPINION, rating) end
  if mark ~= '' then
    local marked_at, _, kind = read(OPINION, mark)
    if kind == UNWANTED and marked_at >= rated_at then return 0 end
    if kind == LIKED and value ~= value then value = top_rating end
  end
  return in_units(value)
end

local gains = {}
local function replace_cell(key, item_id, old_share, rating, mark)
  gains[item_id] = (gains[item_id] or 0) + share(rating, mark) - old_share
  if rating == '' and mark == '' then call('HDEL', key, item_id) else call('HSET', key, item_id, rating .. mark) end
end

-- Erasures

-- What was sent before an erasure goes too, even if a fast clock dated it later.
local function was_sent_before(sent_at, time)
  return sent_at > 0 and (sent_at + 1) * 1000 <= time
end

local function erase(user_id, time)
  local key, interests_key = prefix .. 'opinions:' .. user_id, prefix .. 'facts:interests'
  local cells, interests = call('HGETALL', key), call('HGET', interests_key, user_id) or ''
  local up_to = time
  local function reach(stored)
    if stored == '' then return end
    local stored_time, sent_at = read(STAMP, stored)
    if was_sent_before(sent_at, time) then up_to = math.max(up_to, stored_time) end
  end
  local function survivor(stored)
    return stored ~= '' and read(STAMP, stored) > up_to and stored or ''
  end

  reach(interests)
  for index = 2, #cells, 2 do
    local rating, mark = split(cells[index])
    reach(rating)
    reach(mark)
  end
  if survivor(interests) == '' then call('HDEL', interests_key, user_id) end
  for index = 2, #cells, 2 do
    local rating, mark = split(cells[index])
    replace_cell(key, cells[index - 1], share(rating, mark), survivor(rating), survivor(mark))
  end
  return up_to
end

local erasure_times = {}
for index, erasure in ipairs(erasures) do
  local hash, time, user_id = erasure[1], erasure[2], erasure[3]
  if user_id then time = erase(user_id, time) end
  if time > tonumber(call('HGET', erased, hash) or -1) then call('HSET', erased, hash, whole(time)) end
  erasure_times[index] = time
end

local anyone_erased, erased_at = call('EXISTS', erased) == 1, {}
local function is_erased(user_id, time, sent_at)
  local up_to = erased_at[user_id]
  if up_to == nil then
    up_to = call('HGET', erased, redis.sha1hex(user_id))
    erased_at[user_id] = up_to
  end
  return up_to and (time <= tonumber(up_to) or was_sent_before(sent_at, tonumber(up_to)))
end

-- Ratings and marks

local function merge_into_cell(key, item_id, opinion, time, sent_at, kind)
  local rating, mark = split(call('HGET', key, item_id))
  local rival = kind == RATING and rating or mark
  if rival ~= '' and is_newer(rival, time, sent_at) then return false end
  local old_share = share(rating, mark)
  if kind == RATING then rating = opinion else mark = opinion end
  replace_cell(key, item_id, old_share, rating, mark)
  return true
end

local refused_opinions, opinions_prefix = {}, prefix .. 'opinions:'
for index = 1, #user_ids do
  local user_id, item_id, time, kind, value = user_ids[index], item_ids[index], times[index], kinds[index], values[index]
  local key, sent_at = opinions_prefix .. user_id, sent[index]
  local opinion = pack(OPINION, time, sent_at, kind, value)
  if anyone_erased and is_erased(user_id, time, sent_at) then
    refused_opinions[#refused_opinions + 1] = index - 1
  elseif call('HSETNX', key, item_id, opinion) == 1 then
    -- The common case, a first opinion of the item, costs one call.
    gains[item_id] = (gains[item_id] or 0) + (kind == RATING and in_units(value) or share('', opinion))
  elseif not merge_into_cell(key, item_id, opinion, time, sent_at, kind) then
    refused_opinions[#refused_opinions + 1] = index - 1
  end
end

local popularity = prefix .. 'popularity'
for item_id, gain in pairs(gains) do
  if gain ~= 0 and call('HINCRBY', popularity, item_id, whole(gain)) == 0 then call('HDEL', popularity, item_id) end
end

-- Fields of items and users

local refused_facts = {}
for index, fact in ipairs(facts) do
  local subject_id, field, time, sent_at = fact[1], fact[2], fact[3], fact_sent[index]
  local key = prefix .. 'facts:' .. field
  local stored = call('HGET', key, subject_id)
  if (stored and is_newer(stored, time, sent_at)) or (field == 'interests' and is_erased(subject_id, time, sent_at)) then
    refused_facts[#refused_facts + 1] = index - 1
  else
    call('HSET', key, subject_id, pack(STAMP, time, sent_at) .. fact_values[index])
  end
end

-- Bookkeeping

for _, step in ipairs(steps) do call('HSET', bookmarks, step[1], step[3]) end
if lost > 0 then call('HINCRBY', meta, 'lost_records', whole(lost)) end
if dead_letters > 0 then call('HINCRBY', meta, 'dead_letters', whole(dead_letters)) end
local outcome = cmsgpack.pack({steps, refused_opinions, refused_facts, erasure_times})
local position = append_to_log('changes', packed_changes, 'outcome', outcome)
call('HSET', meta, 'changed_at', position)
for index = 1, #user_ids do
  -- The first opinion whose meaning depends on the scale fixes the scale.
  if values[index] == values[index] or kinds[index] == LIKED then
    call('HSET', meta, 'rated', 1)
    break
  end
end
return 1
