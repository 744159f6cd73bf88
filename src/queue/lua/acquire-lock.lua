-- Takes a lock; repeating the request does no harm. Replies with "acquired", "held" or "slot_taken", and for how many
-- ms an earlier holder may still take it back.
--
-- KEYS  the lock, its slots, epoch
-- ARGV  token, time to live in ms, slot or ""
-- @include epoch

local lock, slots, token, slot = KEYS[1], KEYS[2], ARGV[1], ARGV[3]
local REMEMBERED_SLOTS, SLOTS_TTL_MS = 3600, 35 * 86400000

local wait_ms = reclaim_ms(KEYS[3])
local owner = call('GET', lock)
-- A set, oldest request out first: with a high-water mark, one clock in the future would block all other hosts.
if slot ~= '' and owner ~= token then
  local newest = call('ZRANGE', slots, -1, -1, 'WITHSCORES')[2] or 0
  if call('ZADD', slots, 'NX', newest + 1, slot) == 0 then return { 'slot_taken', 0 } end
  call('ZREMRANGEBYRANK', slots, 0, -REMEMBERED_SLOTS - 1)
  call('PEXPIRE', slots, whole(SLOTS_TTL_MS))
end
if owner and owner ~= token then return { 'held', 0 } end
call('SET', lock, token, 'PX', whole(ARGV[2] + wait_ms))
return { 'acquired', wait_ms }
