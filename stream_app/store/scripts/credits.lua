-- Credits events to the lists that they came from, as experiments/tally.py does in a `Recommender`.
-- Only a group that a serve worker has announced counts, so no event can add a key, or fields without bound.
local function credit(credits, counting)
  for _, each in ipairs(credits) do
    local id, group, bucket, kind, fingerprint, user_id, date, sent_at = unpack(each)
    local key = counting.prefix .. id
    local since, is_known = unpack(call('HMGET', key, 'since', 'group:' .. group))
    -- What was sent before this Redis began to count is in an export, or else its lists are lost too.
    if since and is_known and sent_at + MILLISECOND > tonumber(since)
      and not is_erased(user_id, date, sent_at, false)
      and is_new(fingerprint, counting.newer, counting.older, counting.remembered) then
      call('HINCRBY', key, table.concat({'count', since, group, whole(bucket), kind}, ':'), 1)
    end
  end
end
