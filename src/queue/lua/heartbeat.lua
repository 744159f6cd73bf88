-- Renews a lease, returns the messages of dead consumers, and moves due messages to their queues.
--
-- KEYS  delayed, failed
-- ARGV  consumer, the lease in ms, the crashes after which a message runs alone, the most messages to move
-- @include held

-- After a gap in all heartbeats Redis itself may have been away, so consumers get time to renew before any counts as dead.
local PULSE_GAP_MS, GRACE_MS = 2000, 3000
local CRASHES_TTL_MS = 86400000

allow_when_full()
local consumer, now = ARGV[1], now_ms()
call('ZADD', leases, 'XX', now + ARGV[2], consumer)

local heard_since = math.min(now, tonumber(call('GET', base .. 'pulse') or now))
call('SET', base .. 'pulse', heard_since, 'PX', PULSE_GAP_MS)
local recovered = 0
if now - heard_since >= GRACE_MS then
  for _, dead in ipairs(call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 10)) do
    local returned, counted = remove_consumer(dead), {}
    recovered = recovered + #returned
    for _, message in ipairs(returned) do
      local key, digest = crashes_key(message.queue), redis.sha1hex(message.raw)
      local crashes = tonumber(call('HGET', key, digest) or 0)
      -- Past that limit, a crash counts against a message only if it ran alone.
      if not counted[digest] and (#returned == 1 or crashes < tonumber(ARGV[3])) then
        counted[digest] = true
        call('HSET', key, digest, crashes + 1)
        call('PEXPIRE', key, CRASHES_TTL_MS)
      end
    end
  end
end

local due = call('ZRANGEBYSCORE', delayed, '-inf', now_seconds(), 'LIMIT', 0, ARGV[4])
local by_queue = {}
for _, raw in ipairs(due) do
  local queue = queue_of(raw) or false
  by_queue[queue] = by_queue[queue] or {}
  table.insert(by_queue[queue], raw)
end
for queue, messages in pairs(by_queue) do
  local pushed = queue and redis.pcall('LPUSH', base .. 'waiting' .. queue, unpack(messages))
  if type(pushed) ~= 'number' then call('LPUSH', failed, unpack(messages)) end
end
if #due > 0 then call('ZREMRANGEBYRANK', delayed, 0, #due - 1) end

return { call('ZSCORE', leases, consumer) and 1 or 0, recovered, #due }
