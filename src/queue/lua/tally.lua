-- Counts a page of a shared key by queue. Replies with the bytes that it read, and the counts. Pages run from the end
-- that does not move: failures arrive on the left, and due messages leave from the low scores.
--
-- KEYS  absent, delayed, failed
-- ARGV  "due", "later" or "failed"; how many have been counted
-- @include message
-- @include page

local part, from = ARGV[1], tonumber(ARGV[2])
local page, bytes
if part == 'failed' then
  page, bytes = read_leftwards(failed, from, math.huge)
else
  local later = call('ZCARD', delayed) - call('ZCOUNT', delayed, '-inf', now_seconds())
  if part == 'due' then
    page, bytes = read_ranks('ZREVRANGE', delayed, later + from, math.huge)
  else
    page, bytes = read_ranks('ZREVRANGE', delayed, from, later - from)
  end
end

local counts, rows = {}, {}
for _, raw in ipairs(page) do
  local queue = queue_of(raw) or ''
  counts[queue] = (counts[queue] or 0) + 1
end
for queue, count in pairs(counts) do rows[#rows + 1] = { queue, count } end
return { bytes, rows }
