#!lua flags=no-writes
-- Reads the clock, `meta` and the other hashes that are named, all at one moment.
local read = {whole(microseconds_now()), call('HGETALL', meta)}
for index = 3, #KEYS do read[index] = call('HGETALL', KEYS[index]) end
return read
