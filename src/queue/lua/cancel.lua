-- Removes a waiting or delayed message by its bytes, gives it its last state and frees its unique key. Replies with
-- how many it removed: none if it has moved on meanwhile.
--
-- KEYS  absent, the list or the delayed set, the queue's pause, and those in ARGV
-- ARGV  the message, its result key, its unique key, the state, how long to keep that in ms
-- @include state

allow_when_full()
local removed = KEYS[2] == delayed and call('ZREM', delayed, ARGV[1]) or call('LREM', KEYS[2], 0, ARGV[1])
if removed > 0 then set_state(ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5]), true) end
if removed > 0 and call('GET', KEYS[3]) == redis.sha1hex(ARGV[1]) then call('DEL', KEYS[3]) end
return removed
