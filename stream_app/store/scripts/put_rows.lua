#!lua
-- Stores similarity rows, each only in place of one computed at the same position or an earlier one, and with
-- each its item's popularity. It announces them in the log, and records their owner's progress.
local rows, positions, progress_reports, popularity = unpack(KEYS, 3)
local measure, position, progress, partitions = ARGV[1], ARGV[2], ARGV[3], cmsgpack.unpack(ARGV[4])
-- A worker that has not followed the log to the settings in force may have used others.
local rows_from = call('HGET', meta, 'rows_from')
if not rows_from or tonumber(position) < tonumber(rows_from) then return end

local changed = {}
local standings = cmsgpack.unpack(ARGV[5])
for index, standing in ipairs(standings) do
  local item_hash, row, item_id, sum, is_deleted = ARGV[4 + 2 * index], ARGV[5 + 2 * index], unpack(standing)
  if tonumber(call('HGET', positions, item_hash) or 0) <= tonumber(position) then
    if is_deleted then call('HDEL', positions, item_hash) else call('HSET', positions, item_hash, position) end
    -- Whatever changes an item's popularity makes this row of it stale.
    if measure == 'together' then
      if sum == 0 then call('ZREM', popularity, item_id) else call('ZADD', popularity, whole(sum), item_id) end
    end
    -- An unchanged row is not written again, and followers are not made to read it.
    if (call('HGET', rows, item_hash) or '') ~= row then
      if row == '' then call('HDEL', rows, item_hash) else call('HSET', rows, item_hash, row) end
      changed[#changed + 1] = item_hash
    end
  end
end
if #changed > 0 then append_to_log('measure', measure, 'item_hashes', table.concat(changed)) end
for _, partition in ipairs(partitions) do call('HSET', progress_reports, partition, progress) end
