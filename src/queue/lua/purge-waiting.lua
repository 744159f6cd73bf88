-- Deletes waiting messages one by one, so that no result is left "waiting" and no unique key taken.
--
-- KEYS  delayed, failed, the waiting list
-- ARGV  how many
-- @include message

allow_when_full()
local page = call('RPOP', KEYS[3], ARGV[1]) or {}
for _, raw in ipairs(page) do mark(raw, '', 0) end
return #page
