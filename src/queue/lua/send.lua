-- Queues a message. Returns its id, or that of the first message with its unique key.
--
-- KEYS  delayed, failed, the waiting list
-- ARGV  id, queue, message, delay in ms, unique key or ""
-- @include message

local id, queue, raw, delay_ms, unique = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), ARGV[5]
local first = unique ~= '' and call('GET', unique_key(queue, unique))
if first then return first end
if delay_ms > 0 then call('ZADD', delayed, now_seconds() + delay_ms / 1000, raw) else call('LPUSH', KEYS[3], raw) end
mark(raw, WAITING, UNFINISHED_TTL_MS + delay_ms)
return id
