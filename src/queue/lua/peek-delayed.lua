-- Reads a page of the delayed messages, soonest first. Replies with how many it read, and those of the queue: each with
-- its due time in Unix seconds.
--
-- KEYS  absent, delayed
-- ARGV  queue or "" for any, how many to skip, the most to reply with
-- @include message
-- @include page

local page, found = read_ranks('ZRANGE', delayed, tonumber(ARGV[2]), math.huge), {}
for _, raw in ipairs(page) do
  if #found == tonumber(ARGV[3]) then break end
  if ARGV[1] == '' or queue_of(raw) == ARGV[1] then found[#found + 1] = { raw, call('ZSCORE', delayed, raw) } end
end
return { #page, found }
