#!lua
-- Tells the learn workers that someone is waiting for every row to be current.
return append_to_log('hurry', 1)
