-- For a holder that finds its lock gone. Replies 1 if Redis had forgotten it, and nobody can have run under it since.
-- Otherwise it is lost, but still taken if it is free, to keep others out until the holder has stopped.
--
-- KEYS  the lock, epoch
-- ARGV  token, time to live in ms
-- @include epoch

local in_time = reclaim_ms(KEYS[2]) > 0
if in_time or call('EXISTS', KEYS[1]) == 0 then call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return in_time and 1 or 0
