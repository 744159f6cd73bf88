-- Takes a lock. Slots are a set, oldest request out first: with a high-water mark, one clock in the future would
-- block all other hosts.
--
-- KEYS  the lock, its slots
-- ARGV  token, time to live in ms, slot or ""

local REMEMBERED_SLOTS, SLOTS_TTL_MS = 3600, 35 * 86400000

if ARGV[3] ~= '' then
  local newest = redis.call('ZRANGE', KEYS[2], -1, -1, 'WITHSCORES')[2] or 0
  if redis.call('ZADD', KEYS[2], 'NX', newest + 1, ARGV[3]) == 0 then return 'slot_taken' end
  redis.call('ZREMRANGEBYRANK', KEYS[2], 0, -REMEMBERED_SLOTS - 1)
  redis.call('PEXPIRE', KEYS[2], string.format('%.0f', SLOTS_TTL_MS))
end
return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) and 'acquired' or 'held'
