-- Records a supervisor's report, behind the time and "up" or "stopped". Those that stopped a week ago are forgotten.
--
-- KEYS  absent, hosts, stopped-hosts
-- ARGV  the supervisor's id, "up" or "stopped", the report
-- @include namespace

local hosts, stopped, id, now = KEYS[2], KEYS[3], ARGV[1], now_ms()
local STOPPED_KEPT_MS, HOSTS_TTL_MS = 7 * 86400000, 35 * 86400000

-- A full Redis must not make all hosts look lost.
allow_when_full()
call('HSET', hosts, id, whole(now) .. ' ' .. ARGV[2] .. ' ' .. ARGV[3])
if ARGV[2] == 'stopped' then call('ZADD', stopped, now, id) else call('ZREM', stopped, id) end
for _, old in ipairs(call('ZRANGEBYSCORE', stopped, '-inf', now - STOPPED_KEPT_MS, 'LIMIT', 0, 100)) do
  call('HDEL', hosts, old)
  call('ZREM', stopped, old)
end
call('PEXPIRE', hosts, whole(HOSTS_TTL_MS))
call('PEXPIRE', stopped, whole(HOSTS_TTL_MS))
