#!lua
-- Applies one batch: the rule of dating.py, the popularity sums, the bookmarks and the log entry. Returns how
-- many events lost to a newer one, and how many to an erasure.
-- Returns nothing, and changes nothing, if the batch does not start where the stored bookmarks stand.
local bookmarks, erased, popularity, unavailable, unknown_fields = unpack(KEYS, 3, 7)
local packed_changes, batch = ARGV[1], cmsgpack.unpack(ARGV[2])

local scale, upgrading = unpack(call('HMGET', meta, 'scale', 'upgrading'))
if scale ~= batch.scale then return false end
for _, step in ipairs(batch.steps) do
  if (call('HGET', bookmarks, step[1]) or '') ~= step[2] then return false end
end

local opinions, facts, erasures = unpack(cmsgpack.unpack(packed_changes))
local user_ids, item_ids, dates, kinds, values, sent = unpack(opinions)
local opinions_prefix, facts_prefix = batch.opinions_prefix, batch.facts_prefix
local pack, floor, max = struct.pack, math.floor, math.max
local OPINION, OPINION_BYTES = '<ddBd', 25
local RATING, UNWANTED, LIKED, SEEN, UNDO, UNSEEN = 0, 1, 2, 3, 4, 5
local PART = {[RATING] = 'rating', [UNWANTED] = 'mark', [LIKED] = 'mark', [UNDO] = 'mark', [SEEN] = 'seen', [UNSEEN] = 'seen'}
local MILLISECOND, SECOND, POPULARITY_UNIT = 1e3, 1e6, 1e6

-- Merging. A cell lists entries in the order they were sent: {date, sent, kind, value} for a user's opinions of
-- an item, and {date, sent, JSON} for a field. Entries are rivals if they are the same part of the cell.

local function last_moment(date)
  if date % MILLISECOND ~= 0 then return date end
  return date + (date % SECOND ~= 0 and MILLISECOND or SECOND) - 1
end

-- The entry that stands for a part, and the part's newest date.
local function standing(cell, part)
  local winner, newest = nil, -1
  for _, entry in ipairs(cell) do
    if PART[entry[3]] == part then winner, newest = entry, max(newest, entry[1]) end
  end
  return winner, newest
end

-- Adds an entry, and keeps of its rivals only the last sent of each date that ties with the newest.
-- Returns whether the new one stands, and whether it was kept at all.
local function merge(cell, new)
  local place, part = #cell + 1, PART[new[3]]
  while place > 1 and cell[place - 1][2] > new[2] do place = place - 1 end
  table.insert(cell, place, new)
  local _, newest = standing(cell, part)
  local dates_kept, is_kept = {}, true
  for index = #cell, 1, -1 do
    local entry = cell[index]
    if PART[entry[3]] == part then
      if dates_kept[entry[1]] or last_moment(entry[1]) < newest then
        table.remove(cell, index)
        is_kept = is_kept and entry ~= new
      end
      dates_kept[entry[1]] = true
    end
  end
  return standing(cell, part) == new, is_kept
end

local function dated_after(cell, date)
  local kept = {}
  for _, entry in ipairs(cell) do
    if entry[1] > date then kept[#kept + 1] = entry end
  end
  return kept
end

-- Followers give a tie to what the log says last. Where that would be wrong, the log repeats the whole cell.
local repeated_opinions, repeated_facts = {}, {}

-- Cells of opinions, and the popularity sums

local function read_opinions(stored)
  local cell = {}
  for start = 1, #stored, OPINION_BYTES do
    local date, sent_at, kind, value = struct.unpack(OPINION, stored, start)
    cell[#cell + 1] = {date, sent_at, kind, value}
  end
  return cell
end

-- NaN, a removed rating, differs from itself.
local function in_units(value)
  return value == value and floor(value * POPULARITY_UNIT + 0.5) or 0
end

-- What a user's cell adds to the item's popularity.
local function share(cell)
  local rating, rated = standing(cell, 'rating')
  local mark, marked = standing(cell, 'mark')
  local value, kind = rating and rating[4] or 0 / 0, mark and mark[3]
  if kind == UNWANTED and (marked >= rated or marked == rated - rated % MILLISECOND) then return 0 end
  return in_units(kind == LIKED and value ~= value and batch.top_rating or value)
end

local gains = {}
local function write_opinions(key, item_id, cell, old_share)
  gains[item_id] = (gains[item_id] or 0) + share(cell) - old_share
  if #cell == 0 then return call('HDEL', key, item_id) end
  local packed = {}
  for index, entry in ipairs(cell) do packed[index] = pack(OPINION, unpack(entry)) end
  call('HSET', key, item_id, table.concat(packed))
end

-- Cells of facts

local function read_facts(key, subject_id)
  local stored = call('HGET', key, subject_id)
  return stored and cmsgpack.unpack(stored) or {}
end

local function write_facts(key, subject_id, cell)
  if #cell == 0 then call('HDEL', key, subject_id) else call('HSET', key, subject_id, cmsgpack.pack(cell)) end
end

-- Erasures

local function erase(user_id, date)
  local key = opinions_prefix .. user_id
  local stored = call('HGETALL', key)
  for index = 2, #stored, 2 do
    local item_id, cell = stored[index - 1], read_opinions(stored[index])
    local kept = dated_after(cell, date)
    if #kept < #cell then
      write_opinions(key, item_id, kept, share(cell))
      if #kept > 0 then table.insert(repeated_opinions, {user_id, item_id}) end
    end
  end
  key = facts_prefix .. 'interests'
  local kept = dated_after(read_facts(key, user_id), date)
  write_facts(key, user_id, kept)
  if #kept > 0 then table.insert(repeated_facts, {user_id, 'interests'}) end
end

for _, erasure in ipairs(erasures) do
  local hash, date, user_id = erasure[1], erasure[2], erasure[3]
  if user_id then erase(user_id, date) end
  if date > tonumber(call('HGET', erased, hash) or -1) then call('HSET', erased, hash, whole(date)) end
end

local outdated_events, erased_events = 0, 0
local anyone_erased, erased_up_to = call('EXISTS', erased) == 1, {}
local function is_erased(user_id, date, sent_at, counts)
  if erased_up_to[user_id] == nil then
    erased_up_to[user_id] = tonumber(call('HGET', erased, redis.sha1hex(user_id)) or -1)
  end
  if date > erased_up_to[user_id] then return false end
  -- A record from before the erasure, which was only read after it, has had all the effect that it should.
  if counts and (#batch.steps == 0 or sent_at > erased_up_to[user_id] - MILLISECOND) then
    erased_events = erased_events + 1
  end
  return true
end

-- Ratings and marks

local function merge_opinion(key, user_id, item_id, opinion)
  local cell = read_opinions(call('HGET', key, item_id))
  local old_share = share(cell)
  local stands, is_kept = merge(cell, opinion)
  if is_kept then write_opinions(key, item_id, cell, old_share) end
  if is_kept and not stands then table.insert(repeated_opinions, {user_id, item_id}) end
  if not stands and opinion[3] ~= UNSEEN then outdated_events = outdated_events + 1 end
  return is_kept
end

local refused_opinions = {}
for index = 1, #user_ids do
  local user_id, item_id, date, kind, value = user_ids[index], item_ids[index], dates[index], kinds[index], values[index]
  local key, sent_at = opinions_prefix .. user_id, sent[index]
  if anyone_erased and is_erased(user_id, date, sent_at, kind ~= UNSEEN) then
    refused_opinions[#refused_opinions + 1] = index - 1
  elseif call('HSETNX', key, item_id, pack(OPINION, date, sent_at, kind, value)) == 1 then
    -- The common case, a first opinion of the item, costs one call.
    gains[item_id] = (gains[item_id] or 0) + (kind == RATING and in_units(value) or share({{date, sent_at, kind}}))
  elseif not merge_opinion(key, user_id, item_id, {date, sent_at, kind, value}) then
    refused_opinions[#refused_opinions + 1] = index - 1
  end
end

for item_id, gain in pairs(gains) do
  if gain ~= 0 and call('ZINCRBY', popularity, whole(gain), item_id) == '0' then call('ZREM', popularity, item_id) end
end

-- Fields of items and users

local refused_facts, outdated_subject, outdated_field = {}, nil, nil
for index, fact in ipairs(facts) do
  local subject_id, field, date, sent_at, json = fact[1], fact[2], fact[3], fact[5], batch.fact_values[index]
  local key, stands, is_kept = facts_prefix .. field, false, false
  if not (field == 'interests' and anyone_erased and is_erased(subject_id, date, sent_at, true)) then
    local cell = read_facts(key, subject_id)
    stands, is_kept = merge(cell, {date, sent_at, json})
    if is_kept then write_facts(key, subject_id, cell) end
    if is_kept and not stands then table.insert(repeated_facts, {subject_id, field}) end
    if stands and field == 'available' then call(json == 'false' and 'SADD' or 'SREM', unavailable, subject_id) end
    -- An event counts once, however many of its fields lose.
    if not stands and (subject_id ~= outdated_subject or field == outdated_field) then
      outdated_events, outdated_subject, outdated_field = outdated_events + 1, subject_id, field
    end
  end
  if not is_kept then refused_facts[#refused_facts + 1] = index - 1 end
end

-- Bookkeeping

for index = 1, #user_ids do
  -- The first opinion whose meaning depends on the scale fixes the scale.
  if values[index] == values[index] or kinds[index] == LIKED then
    call('HSET', meta, 'rated', 1)
    break
  end
end
-- No worker follows the log before an upgrade has ended.
if upgrading then return {0, 0} end

for _, step in ipairs(batch.steps) do call('HSET', bookmarks, step[1], step[3]) end
batch.counts.outdated_events, batch.counts.erased_events = outdated_events, erased_events
for name, count in pairs(batch.counts) do
  if count > 0 then call('HINCRBY', meta, name, whole(count)) end
end
for name, count in pairs(batch.unknown_fields) do
  local has_room = call('HLEN', unknown_fields) < batch.most_names or call('HEXISTS', unknown_fields, name) == 1
  call('HINCRBY', unknown_fields, has_room and name or batch.other_names, whole(count))
end

for _, each in ipairs(repeated_opinions) do each[3] = read_opinions(call('HGET', opinions_prefix .. each[1], each[2]) or '') end
for _, each in ipairs(repeated_facts) do each[3] = read_facts(facts_prefix .. each[2], each[1]) end
local outcome = cmsgpack.pack({batch.steps, refused_opinions, refused_facts, repeated_opinions, repeated_facts})
local position = append_to_log('changes', packed_changes, 'outcome', outcome)
call('HSET', meta, 'changed_at', position)
return {outdated_events, erased_events}
