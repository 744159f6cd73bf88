-- Ends a lease and any serial turn, and returns what is still held.
--
-- KEYS  delayed, failed
-- ARGV  consumer
-- @include held

allow_when_full()
remove_consumer(ARGV[1])
