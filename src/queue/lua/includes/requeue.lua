-- Queues a failed message again.
-- @include state

-- Takes five arguments from `at`: the list or "" for none, LPUSH or RPUSH, the text, its result key and unique key.
local function requeue(at)
  if ARGV[at] == '' then return end
  call(ARGV[at + 1], ARGV[at], ARGV[at + 2])
  set_state(ARGV[at + 3], ARGV[at + 4], WAITING, UNFINISHED_TTL_MS)
end
