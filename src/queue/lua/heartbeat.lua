-- Renews a lease. Replies with whether it could, how many delayed messages are due, some consumers that are
-- dead, the holder of its queue's turn if that has been silent, with its registration, since when consumers have been
-- heard, and the time.
--
-- KEYS  absent, leases, consumers, turns, pulse, epoch, delayed
-- ARGV  consumer, its registration as JSON, the lease in ms, 1 if it has a serial turn by its own clock, how long a
--       silence is in ms, the grace in ms, and from when until when it was heard in a rest that has just ended, or 0 and 0
-- @include turn

-- After a gap in all heartbeats Redis itself may have been away, so consumers get time to renew before any counts as dead.
local PULSE_GAP_MS, GRACE_MS = 2000, tonumber(ARGV[6])

allow_when_full()
local consumer, lease_ms, now = ARGV[1], tonumber(ARGV[3]), now_ms()
local lanes = cjson.decode(ARGV[2]).lanes
local renewed = tonumber(call('ZSCORE', leases, consumer) or 0) > 0
if ARGV[4] == '1' and not has_turn(consumer, lanes) then
  renewed = reclaim_turn(consumer, ARGV[2], lease_ms)
elseif renewed then
  call('ZADD', leases, now + lease_ms, consumer)
end

local heard_since = math.min(now, tonumber(call('GET', base .. 'pulse') or now))
if now - ARGV[8] < GRACE_MS then heard_since = math.min(heard_since, tonumber(ARGV[7])) end
call('SET', base .. 'pulse', heard_since, 'PX', PULSE_GAP_MS)
local dead = now - heard_since >= GRACE_MS and call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 10) or {}

local holder, silent = call('HGET', turns, lanes[1].queue), {}
if holder and tonumber(call('ZSCORE', leases, holder) or now) - lease_ms + ARGV[5] <= now then
  silent = { holder, call('HGET', consumers, holder) or '{}' }
end

return { renewed and 1 or 0, call('ZCOUNT', delayed, '-inf', (now + 1) / 1000), dead, silent, heard_since, now }
