#!lua
-- Applies one batch: its changes, its credits, the bookmarks and the log entry. Returns how many events lost to
-- a newer one, and how many to an erasure.
-- Returns nothing, and changes nothing, if the batch does not start where the stored bookmarks stand.
local packed_changes, batch = ARGV[1], cmsgpack.unpack(ARGV[2])
local bookmarks, unknown_fields = batch.keys.bookmarks, batch.keys.unknown_fields

local scale, upgrading = unpack(call('HMGET', meta, 'scale', 'upgrading'))
if scale ~= batch.scale then return false end
for _, step in ipairs(batch.steps) do
  if (call('HGET', bookmarks, step[1]) or '') ~= step[2] then return false end
end

-- include cells
-- include erased
-- include items
-- include users
-- include recent
-- include credits

local opinions, facts, erasures, trims = unpack(cmsgpack.unpack(packed_changes))
local user_ids, item_ids, dates, kinds, values, sent = unpack(opinions)

for _, erasure in ipairs(erasures) do note_erased(erasure[1], erasure[2], erasure[4]) end
local erasable = batch.most_erased
for _, erasure in ipairs(erasures) do
  if erasure[3] then erasable = erasable - erase(erasure[3], erasable) end
end
local anyone_erased, is_erasing = call('EXISTS', erased) == 1, call('EXISTS', erasing) == 1

-- The log holds interactions as they were stored: pairs of a user and their lines.
local interactions = {}
for _, each in ipairs(trims) do
  local spared = trim(unpack(each))
  if spared ~= '' then table.insert(interactions, {each[1], spared}) end
end

-- Facts come before opinions, and merges before other facts, since a merge parts rivals.
local outdated_subject, outdated_field
for _, are_merges in ipairs({true, false}) do
  for index, fact in ipairs(facts) do
    local subject_id, field, date, sent_at = fact[1], fact[2], fact[3], fact[5]
    if (field == 'merged_into') == are_merges then
      local stands, is_kept, entry = true, false, {date, sent_at, batch.fact_values[index]}
      if not user_facts[field] then
        stands, is_kept = describe_item(subject_id, field, entry)
      elseif not (anyone_erased and is_erased(subject_id, date, sent_at, true)) then
        stands, is_kept = describe_user(subject_id, field, entry)
        if are_merges and is_kept then repeat_for_late_merge(subject_id, date, interactions) end
      end
      -- An event counts once, however many of its fields lose.
      if not stands and (subject_id ~= outdated_subject or field == outdated_field) then
        outdated_events, outdated_subject, outdated_field = outdated_events + 1, subject_id, field
      end
      if not is_kept then refused_facts[#refused_facts + 1] = index - 1 end
    end
  end
end
write_items()

for index = 1, #user_ids do
  local user_id, date, sent_at, kind = user_ids[index], dates[index], sent[index], kinds[index]
  if (anyone_erased and is_erased(user_id, date, sent_at, kind ~= UNSEEN))
    or not add_opinion(user_id, item_ids[index], date, sent_at, kind, values[index], is_erasing) then
    refused_opinions[#refused_opinions + 1] = index - 1
  end
end

-- A second copy is appended like the first. Readers count it once, and a trim drops it.
for _, each in ipairs(batch.interactions) do
  local user_id = each[1]
  if anyone_erased and next(erasures_of(user_id)) then
    each[2] = sifted(user_id, each[2], function(date, sent_at) return not is_erased(user_id, date, sent_at, true) end)
  end
  if each[2] ~= '' then
    call('APPEND', interactions_prefix .. user_id, each[2])
    interactions[#interactions + 1] = each
  end
end

-- Bookkeeping

for index = 1, #user_ids do
  -- The first opinion whose meaning depends on the scale fixes the scale. NaN differs from itself.
  if values[index] == values[index] or kinds[index] == LIKED then
    call('HSET', meta, 'rated', 1)
    break
  end
end
-- No worker follows the log before an upgrade has ended.
if upgrading then return {0, 0} end

for _, step in ipairs(batch.steps) do call('HSET', bookmarks, step[1], step[3]) end
if batch.credits then credit(batch.credits, batch.counting) end
batch.counts.outdated_events, batch.counts.erased_events = outdated_events, erased_events
for name, count in pairs(batch.counts) do
  if count > 0 then call('HINCRBY', meta, name, whole(count)) end
end
for name, count in pairs(batch.unknown_fields) do
  local has_room = call('HLEN', unknown_fields) < batch.most_names or call('HEXISTS', unknown_fields, name) == 1
  call('HINCRBY', unknown_fields, has_room and name or batch.other_names, whole(count))
end

for _, each in ipairs(repeated_facts) do
  local subject_id, field = each[1], each[2]
  each[3] = user_facts[field] and read_packed(user_facts[field], subject_id) or described[subject_id][field] or {}
end
log_batch(packed_changes, batch.steps, interactions)
return {outdated_events, erased_events}
