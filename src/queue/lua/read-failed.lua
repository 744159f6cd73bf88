-- Reads a page of failed messages, newest first. Replies with how many older ones are left, and the page.
--
-- KEYS  absent, failed
-- ARGV  how many of the oldest are still to be read, the most to read now
-- @include namespace
-- @include page

local left = math.min(tonumber(ARGV[1]), call('LLEN', failed))
local page = read_rightwards(failed, -left, math.min(left, ARGV[2]))
return { left - #page, page }
