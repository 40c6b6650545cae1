-- What is held under a user's id: opinions, interactions, interests and merges.
local erasing, user_facts = batch.keys.erasing, batch.keys.user_facts
local opinions_prefix, interactions_prefix, spared_prefix = batch.keys.opinions, batch.keys.interactions, batch.keys.spared
local OPINION, OPINION_BYTES = '<ddBd', 25
local RATING, UNWANTED, LIKED, SEEN, UNDO, UNSEEN = 0, 1, 2, 3, 4, 5
local PART = {[RATING] = 0, [UNWANTED] = 1, [LIKED] = 1, [UNDO] = 1, [SEEN] = 2, [UNSEEN] = 2}
-- A whole line; its date, how much later it was stated and sent, and its kind; and then its item.
local INTERACTION = '(%[(%d+),(%-?%d+),(%-?%d+),"([^"]*)",([^\n]*)\n)'
local USUAL_LINE_BYTES = 50

-- A merge of the id gives away what came before it, so entries on its two sides are no rivals.
local merges_of = {}
local function parts_of(user_id)
  if not merges_of[user_id] then
    local dates = {}
    for index, merged in ipairs(read_packed(user_facts.merged_into, user_id)) do dates[index] = merged[1] end
    table.sort(dates)
    merges_of[user_id] = dates
  end
  local dates = merges_of[user_id]
  return function(entry)
    local earlier, at_most = 0, #dates
    while earlier < at_most do
      local middle = math.ceil((earlier + at_most) / 2)
      if dates[middle] < entry[1] then earlier = middle else at_most = middle - 1 end
    end
    return 3 * earlier + (PART[entry[3]] or 0)
  end
end

local function read_opinions(stored)
  local cell = {}
  for start = 1, #stored, OPINION_BYTES do
    local date, sent_at, kind, value = struct.unpack(OPINION, stored, start)
    cell[#cell + 1] = {date, sent_at, kind, value}
  end
  return cell
end

local function write_opinions(key, item_id, cell)
  if #cell == 0 then return call('HDEL', key, item_id) end
  local packed = {}
  for index, entry in ipairs(cell) do packed[index] = struct.pack(OPINION, unpack(entry)) end
  call('HSET', key, item_id, table.concat(packed))
end

-- Returns what is left of the stored cell.
local function erase_opinions(user_id, item_id, stored)
  local cell = unerased(user_id, read_opinions(stored))
  if #cell * OPINION_BYTES < #stored then
    write_opinions(opinions_prefix .. user_id, item_id, cell)
    if cell[1] then table.insert(repeated_opinions, {user_id, item_id}) end
  end
  return cell
end

-- Returns whether it was kept. With `may_hold_erased`, the cell is first cleared of what must be no rival.
local function add_opinion(user_id, item_id, date, sent_at, kind, value, may_hold_erased)
  local key = opinions_prefix .. user_id
  -- The common case, a first opinion of the item, costs one call.
  if call('HSETNX', key, item_id, struct.pack(OPINION, date, sent_at, kind, value)) == 1 then return true end
  local stored = call('HGET', key, item_id)
  local cell = may_hold_erased and erase_opinions(user_id, item_id, stored) or read_opinions(stored)
  local stands, is_kept = merge(cell, {date, sent_at, kind, value}, parts_of(user_id))
  if is_kept then write_opinions(key, item_id, cell) end
  if is_kept and not stands then table.insert(repeated_opinions, {user_id, item_id}) end
  if not stands and kind ~= UNSEEN then outdated_events = outdated_events + 1 end
  return is_kept
end

local function date_of(entry) return entry[1] end

-- Returns whether the entry stands, and whether it was kept at all.
local function describe_user(user_id, field, entry)
  local cell = read_packed(user_facts[field], user_id)
  local stands, is_kept = merge(cell, entry, field == 'merged_into' and date_of or parts_of(user_id))
  if is_kept then write_packed(user_facts[field], user_id, cell) end
  if is_kept and not stands then table.insert(repeated_facts, {user_id, field}) end
  merges_of[user_id] = nil
  return stands, is_kept
end

-- A merge that is read late parts what followers have already joined or dropped. So the log repeats what it takes.
local function repeat_for_late_merge(user_id, merged_at, logged_interactions)
  local stored = call('HGETALL', opinions_prefix .. user_id)
  for index = 2, #stored, 2 do
    if #stored[index] > OPINION_BYTES then table.insert(repeated_opinions, {user_id, stored[index - 1]}) end
  end
  if #read_packed(user_facts.interests, user_id) > 1 then table.insert(repeated_facts, {user_id, 'interests'}) end
  local taken, is_late = {}, false
  for line, date in (call('GET', interactions_prefix .. user_id) or ''):gmatch(INTERACTION) do
    if tonumber(date) <= merged_at then taken[#taken + 1] = line else is_late = true end
  end
  if is_late and taken[1] then table.insert(logged_interactions, {user_id, table.concat(taken)}) end
end

-- Keeps the interactions for which `is_kept(date, sent, kind, line)` holds, and of copies the one dated last.
local function sifted(user_id, lines, is_kept)
  local kept, dates, places, part_of = {}, {}, {}, parts_of(user_id)
  for line, date, stated_later, sent_later, kind, item in lines:gmatch(INTERACTION) do
    date = tonumber(date)
    if is_kept(date, date + sent_later, kind, line) then
      local identity = part_of({date}) .. ' ' .. whole(date + stated_later) .. ' ' .. kind .. item
      local place = places[identity] or #kept + 1
      if date >= (dates[place] or 0) then kept[place], dates[place], places[identity] = line, date, place end
    end
  end
  return table.concat(kept)
end

local function erase_later(user_id)
  call('HSET', erasing, user_id, 0)
  call('HSET', meta, 'erasing', 1)
  call('UNLINK', spared_prefix .. user_id)
end

-- The same for all that are stored. Erased ones go in any case.
local function sift_interactions(user_id, is_kept)
  local key = interactions_prefix .. user_id
  local held = call('GET', key) or ''
  local kept = sifted(user_id, held, function(date, ...) return not is_erased(user_id, date) and is_kept(date, ...) end)
  if #kept == #held then return end
  if kept == '' then call('DEL', key) else call('SET', key, kept) end
  -- An erasure that is under way has lost its place in them.
  if call('HEXISTS', erasing, user_id) == 1 then erase_later(user_id) end
end

-- Returns the lines that followers would take for trimmed, but that were sent too late for that.
local function trim(user_id, kinds, after, up_to, sent_by)
  local is_named, spared = {}, {}
  for _, kind in ipairs(kinds) do is_named[kind] = true end
  sift_interactions(user_id, function(date, sent_at, kind, line)
    if not (is_named[kind] and after < date and date <= up_to) then return true end
    if sent_at > sent_by then spared[#spared + 1] = line end
    return sent_at > sent_by
  end)
  return table.concat(spared)
end

-- Removes what is erased. If that would mean reading more than `most` events, it is left to finish_erasure.lua.
-- Returns how many were read.
local function erase(user_id, most)
  for field, facts_key in pairs(user_facts) do
    local cell = read_packed(facts_key, user_id)
    local kept = unerased(user_id, cell)
    if #kept < #cell then
      write_packed(facts_key, user_id, kept)
      if #kept > 0 then table.insert(repeated_facts, {user_id, field}) end
    end
  end
  local key = opinions_prefix .. user_id
  local events = call('HLEN', key) + call('STRLEN', interactions_prefix .. user_id) / USUAL_LINE_BYTES
  if events > most then
    erase_later(user_id)
    return 0
  end
  local stored = call('HGETALL', key)
  for index = 2, #stored, 2 do erase_opinions(user_id, stored[index - 1], stored[index]) end
  sift_interactions(user_id, function() return true end)
  return events
end

local function log_batch(packed_changes, steps, interactions)
  for _, each in ipairs(repeated_opinions) do each[3] = read_opinions(call('HGET', opinions_prefix .. each[1], each[2]) or '') end
  local outcome = {steps, refused_opinions, refused_facts, repeated_opinions, repeated_facts, interactions}
  call('HSET', meta, 'changed_at', append_to_log('changes', packed_changes, 'outcome', cmsgpack.pack(outcome)))
end
