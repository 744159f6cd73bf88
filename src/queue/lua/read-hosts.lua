-- One step of a scan of the supervisors' reports. Replies with the time, the next cursor, and ids and reports in turn.
--
-- KEYS  absent, hosts
-- ARGV  cursor
-- @include clock

local step = call('HSCAN', KEYS[2], ARGV[1], 'COUNT', 250)
return { now_ms(), step[1], step[2] }
