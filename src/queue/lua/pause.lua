-- Pauses or resumes a queue. Replies with 1 if that changed anything.
--
-- KEYS  absent, paused, the queue's history
-- ARGV  queue, 1 to pause or 0 to resume
-- @include history

-- A Redis that has run full is one of the incidents that call for a pause.
allow_when_full()
local queue = ARGV[1]
if ARGV[2] == '1' then return call('HSETNX', paused, queue, whole(now_ms())) end
if call('HDEL', paused, queue) == 0 then return 0 end
write_history('HSET', queue, 'resumed_at', whole(now_ms()))
return 1
