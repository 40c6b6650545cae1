#!lua flags=no-writes
-- Reads users' interactions. It stops after the user who takes it past `enough` bytes.
local enough, lines, total = tonumber(ARGV[1]), {}, 0
for index = 3, #KEYS do
  lines[index - 2] = call('GET', KEYS[index]) or ''
  total = total + #lines[index - 2]
  if total >= enough then break end
end
return lines
