#!lua
-- Stores similarity rows, each only in place of one computed at the same position or an earlier one,
-- announces them in the log, and records their owner's progress.
local measure, position, progress, partitions = ARGV[2], ARGV[3], ARGV[4], cmsgpack.unpack(ARGV[5])
if call('EXISTS', meta) == 0 then return end

local rows, positions, changed = prefix .. 'rows:' .. measure, prefix .. 'row-positions:' .. measure, {}
for index = 6, #ARGV, 2 do
  local item_hash, row = ARGV[index], ARGV[index + 1]
  if tonumber(call('HGET', positions, item_hash) or 0) <= tonumber(position) then
    call('HSET', positions, item_hash, position)
    -- An unchanged row is not written again, and followers are not made to read it.
    if (call('HGET', rows, item_hash) or '') ~= row then
      if row == '' then call('HDEL', rows, item_hash) else call('HSET', rows, item_hash, row) end
      changed[#changed + 1] = item_hash
    end
  end
end
if #changed > 0 then append_to_log('measure', measure, 'item_hashes', table.concat(changed)) end
for _, partition in ipairs(partitions) do call('HSET', prefix .. 'progress', partition, progress) end
