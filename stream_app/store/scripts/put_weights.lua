#!lua
-- Stores a version of the learned weights, if the one before it is still held, and tells the serve workers.
local weights, after, version, json = KEYS[3], ARGV[1], ARGV[2], ARGV[3]
if (call('HGET', weights, 'version') or '0') ~= after then return false end
call('HSET', weights, 'version', version, 'json', json)
return append_to_log('weights', version)
