-- The rule of dating.py. A cell lists entries in the order they were sent: {date, sent, kind, value} for a user's
-- opinions of an item, and {date, sent, JSON} for a field. Entries are rivals if `part_of` gives them one part.
local MILLISECOND, SECOND, max = 1e3, 1e6, math.max

local function last_moment(date)
  if date % MILLISECOND ~= 0 then return date end
  return date + (date % SECOND ~= 0 and MILLISECOND or SECOND) - 1
end

local function one_part() return true end

-- The entry that stands for a part, and the part's newest date.
local function standing(cell, part_of, part)
  local winner, newest = nil, -1
  for _, entry in ipairs(cell) do
    if part_of(entry) == part then winner, newest = entry, max(newest, entry[1]) end
  end
  return winner, newest
end

-- Adds an entry, and keeps of its rivals only the last sent of each date that is within `leeway` of a tie with
-- the newest. Returns whether the new one stands, and whether it was kept at all.
local function merge(cell, new, part_of, leeway)
  local place, part = #cell + 1, part_of(new)
  while place > 1 and cell[place - 1][2] > new[2] do place = place - 1 end
  table.insert(cell, place, new)
  local _, newest = standing(cell, part_of, part)
  local dates_kept, is_kept = {}, true
  for index = #cell, 1, -1 do
    local entry = cell[index]
    if part_of(entry) == part then
      if dates_kept[entry[1]] or last_moment(entry[1]) + (leeway or 0) < newest then
        table.remove(cell, index)
        is_kept = is_kept and entry ~= new
      end
      dates_kept[entry[1]] = true
    end
  end
  return standing(cell, part_of, part) == new, is_kept
end

local function without(cell, is_dropped)
  local kept = {}
  for _, entry in ipairs(cell) do
    if not is_dropped(entry) then kept[#kept + 1] = entry end
  end
  return kept
end

local function read_packed(key, field)
  local stored = call('HGET', key, field)
  return stored and cmsgpack.unpack(stored) or {}
end

local function write_packed(key, field, value)
  if next(value) then call('HSET', key, field, cmsgpack.pack(value)) else call('HDEL', key, field) end
end

-- What the log says of a batch. Followers give a tie to what it says last; where that would be wrong, it
-- repeats the whole cell.
local refused_opinions, refused_facts, repeated_opinions, repeated_facts = {}, {}, {}, {}
local outdated_events, erased_events = 0, 0
