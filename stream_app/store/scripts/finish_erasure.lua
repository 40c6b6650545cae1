#!lua
-- Removes one slice of what is erased under a user's id: their opinions of the items that are named or, once no more
-- are named, some of their interactions. Returns 1 if there is more to do.
-- Returns 0, and changes nothing, if the erasure has ended, or another has widened it since the caller began.
local no_changes, batch = ARGV[1], cmsgpack.unpack(ARGV[2])

-- include cells
-- include erased
-- include users

local user_id = batch.user_id
local sifted_bytes = call('HGET', erasing, user_id)
if not sifted_bytes or call('HGET', erased, redis.sha1hex(user_id)) ~= batch.stretches then return 0 end

if batch.item_ids[1] then
  for _, item_id in ipairs(batch.item_ids) do
    erase_opinions(user_id, item_id, call('HGET', opinions_prefix .. user_id, item_id) or '')
  end
  if repeated_opinions[1] then log_batch(no_changes, {}, {}) end
  return 1
end

-- The lines that stay are gathered under another key, which takes the place of this one at the end.
local key, spared = interactions_prefix .. user_id, spared_prefix .. user_id
local lines = call('GETRANGE', key, sifted_bytes, whole(sifted_bytes + batch.most_bytes - 1))
local is_last = #lines < batch.most_bytes
lines = lines:match('^.*\n') or ''
local kept = sifted(user_id, lines, function(date) return not is_erased(user_id, date) end)
if kept ~= '' then call('APPEND', spared, kept) end
if not is_last then
  call('HSET', erasing, user_id, whole(sifted_bytes + #lines))
  return 1
end
call('UNLINK', key)
if call('EXISTS', spared) == 1 then call('RENAME', spared, key) end
call('HDEL', erasing, user_id)
if call('EXISTS', erasing) == 0 then call('HDEL', meta, 'erasing') end
return 0
