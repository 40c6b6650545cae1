-- Items' descriptions. Each is a cell for every field, read once in a batch and written at its end.
local descriptions, unavailable = batch.keys.descriptions, batch.keys.unavailable
local described, TOMBSTONE = {}, '<ddB'
local DELETED, EXPIRED = 'true', '"expired"'

local function read_item(item_id)
  local fields = read_packed(descriptions, item_id)
  local tombstone = not next(fields) and call('HGET', batch.tombstones[item_id], item_id)
  if tombstone then
    local date, sent_at, has_expired = struct.unpack(TOMBSTONE, tombstone)
    fields.deleted = {{date, sent_at, has_expired == 1 and EXPIRED or DELETED}}
  end
  return fields
end

local function beats(deletion, entry, wins_a_tie)
  if last_moment(entry[1]) < deletion[1] then return true end
  return entry[1] <= last_moment(deletion[1]) and (deletion[2] > entry[2] or (wins_a_tie and deletion[2] == entry[2]))
end

local function delete_item(item_id, fields, deletion)
  fields.deleted = fields.deleted or {}
  -- One that is up to a second older may tie with a field that the newest does not beat.
  local stands, is_kept = merge(fields.deleted, deletion, one_part, SECOND)
  if not is_kept then return false, false end
  for field, cell in pairs(fields) do
    if field ~= 'deleted' then
      cell = without(cell, function(entry) return beats(deletion, entry, true) end)
      fields[field] = cell[1] and cell
      if cell[1] then table.insert(repeated_facts, {item_id, field}) end
    end
  end
  return stands, true
end

-- Returns whether the entry stands, and whether it was kept at all.
local function describe_item(item_id, field, entry)
  described[item_id] = described[item_id] or read_item(item_id)
  local fields = described[item_id]
  if field == 'deleted' then return delete_item(item_id, fields, entry) end
  for _, deletion in ipairs(fields.deleted or {}) do
    if beats(deletion, entry, false) then return false, false end
  end
  fields[field] = fields[field] or {}
  local stands, is_kept = merge(fields[field], entry, one_part)
  if is_kept and not stands then table.insert(repeated_facts, {item_id, field}) end
  return stands, is_kept
end

local function write_items()
  for item_id, fields in pairs(described) do
    local is_only_deleted = next(fields) == 'deleted' and not next(fields, 'deleted') and #fields.deleted == 1
    write_packed(descriptions, item_id, is_only_deleted and {} or fields)
    if is_only_deleted then
      local date, sent_at, value = unpack(fields.deleted[1])
      call('HSET', batch.tombstones[item_id], item_id, struct.pack(TOMBSTONE, date, sent_at, value == EXPIRED and 1 or 0))
    elseif fields.deleted then
      call('HDEL', batch.tombstones[item_id], item_id)
    end
    local available = fields.available and fields.available[#fields.available]
    if available or fields.deleted then
      call(available and available[3] == 'false' and 'SADD' or 'SREM', unavailable, item_id)
    end
  end
end
