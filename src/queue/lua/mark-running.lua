-- Marks tracked messages as running, if their consumer still holds them.
--
-- KEYS  absent, and those in ARGV
-- ARGV  for each message: the held key, its ticket, its result key
-- @include state

allow_when_full()
for at = 1, #ARGV, 3 do
  if call('HEXISTS', ARGV[at], ARGV[at + 1]) == 1 then set_state(ARGV[at + 2], '', RUNNING, UNFINISHED_TTL_MS) end
end
