-- Deletes a queue's messages from one page of the delayed set.
--
-- KEYS  delayed, failed
-- ARGV  queue, cursor, the size of a page
-- @include message

allow_when_full()
local scan, removed = call('ZSCAN', delayed, ARGV[2], 'COUNT', ARGV[3]), 0
for index = 1, #scan[2], 2 do
  local raw = scan[2][index]
  if queue_of(raw) == ARGV[1] then
    removed = removed + call('ZREM', delayed, raw)
    mark(raw, '', 0)
  end
end
return { scan[1], removed }
