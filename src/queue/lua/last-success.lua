-- Records that a run under a lock has succeeded now, or replies with how many ms ago one last did.
--
-- KEYS  the lock's last success
-- ARGV  "record" or "read"
-- @include clock

local SUCCESS_TTL_MS = 35 * 86400000

if ARGV[1] == 'record' then return call('SET', KEYS[1], whole(now_ms()), 'PX', whole(SUCCESS_TTL_MS)) and 0 end
local at = call('GET', KEYS[1])
return at and now_ms() - at
