#!lua flags=no-writes
-- Reads the hashes that are named, whole.
local read = {}
for index = 3, #KEYS do read[index - 2] = call('HGETALL', KEYS[index]) end
return read
