-- Counts one page of a shared key by queue. Pages run from the end that does not move: failures arrive on the left,
-- and due messages leave from the low scores.
--
-- KEYS  delayed, failed
-- ARGV  "due", "later" or "failed", the offset, the size of a page
-- @include message

local part, from, page = ARGV[1], tonumber(ARGV[2]), {}
local to = from + ARGV[3] - 1
if part == 'failed' then
  page = call('LRANGE', failed, -to - 1, -from - 1)
else
  local due = call('ZCOUNT', delayed, '-inf', now_seconds())
  local later = call('ZCARD', delayed) - due
  if part == 'due' then from, to = from + later, to + later else to = math.min(to, later - 1) end
  if from <= to then page = call('ZREVRANGE', delayed, from, to) end
end
local counts, reply = {}, {}
for _, raw in ipairs(page) do
  local queue = queue_of(raw) or ''
  counts[queue] = (counts[queue] or 0) + 1
end
for queue, count in pairs(counts) do reply[#reply + 1] = { queue, count } end
return reply
