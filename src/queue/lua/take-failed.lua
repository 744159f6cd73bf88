-- Removes one failed message by its bytes, and queues it if it has a destination. Replies 0 if it is gone.
--
-- KEYS  absent, failed, and those in ARGV
-- ARGV  the message, 1 to search from the newest or -1 from the oldest, then the five arguments of `requeue`
-- @include requeue

allow_when_full()
-- Fails now, and not after the removal, if the destination is no list.
if ARGV[3] ~= '' then call('LLEN', ARGV[3]) end
if call('LREM', failed, ARGV[2], ARGV[1]) == 0 then return 0 end
requeue(3)
return 1
