#!lua flags=no-writes
-- Reads users' opinions as columns: how many each user has, the item ids, and the packed OPINIONs.
-- It stops after the user who takes it past `enough` opinions.
local opinion_bytes, enough = tonumber(ARGV[1]), tonumber(ARGV[2])
local counts, item_ids, packed, total = {}, {}, {}, 0
for index = 3, #KEYS do
  local key, before = KEYS[index], total
  local fields, cells = call('HKEYS', key), call('HVALS', key)
  for place = 1, #cells do
    for _ = 1, #cells[place] / opinion_bytes do
      total = total + 1
      item_ids[total] = fields[place]
    end
  end
  counts[index - 2], packed[index - 2] = total - before, table.concat(cells)
  if total >= enough then break end
end
return {counts, cmsgpack.pack(item_ids), table.concat(packed)}
