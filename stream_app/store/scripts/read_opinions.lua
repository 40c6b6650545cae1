#!lua flags=no-writes
-- Reads users' opinions as columns: how many each user has, the item ids, and the packed OPINIONs.
-- It stops after the user who takes it past `enough` opinions.
local OPINION_BYTES, enough = 23, tonumber(ARGV[2])
local counts, item_ids, packed, total = {}, {}, {}, 0
for index = 3, #ARGV do
  local key, before = prefix .. 'opinions:' .. ARGV[index], total
  local fields, cells = call('HKEYS', key), call('HVALS', key)
  for place = 1, #cells do
    for _ = 1, #cells[place] / OPINION_BYTES do
      total = total + 1
      item_ids[total] = fields[place]
    end
  end
  counts[index - 2], packed[index - 2] = total - before, table.concat(cells)
  if total >= enough then break end
end
return {counts, cmsgpack.pack(item_ids), table.concat(packed)}
