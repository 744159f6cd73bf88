-- A Redis that was restarted, emptied or promoted may have forgotten a lock or a serial turn whose holder still runs.
-- For a moment after that is first noticed, new holders wait, and earlier ones may take back what they had.
-- @include clock

local RECLAIM_MS, EPOCH_TTL_MS = 2000, 35 * 86400000

-- What is left of that moment. Without the right to INFO, only an empty Redis is noticed.
local function reclaim_ms(epoch)
  local info, now = redis.pcall('INFO', 'replication'), now_ms()
  local history = type(info) == 'string' and string.match(info, 'master_replid:(%x+)')
  local known = call('HMGET', epoch, 'replid', 'since')
  local since = tonumber(known[2])
  if not since or since > now or (history and history ~= known[1]) then
    since = now
    call('HSET', epoch, 'replid', history or '', 'since', whole(now))
  end
  call('PEXPIRE', epoch, whole(EPOCH_TTL_MS))
  return math.max(0, since + RECLAIM_MS - now)
end
