-- Counts all that can be counted without reading a message.
--
-- KEYS  delayed, failed, then the lanes to count
-- @include held

local listed, holders, now = 0, {}, now_ms()
for index = 3, #KEYS do listed = listed + call('LLEN', KEYS[index]) end
local expiries = call('ZRANGE', leases, 0, -1, 'WITHSCORES')
for index = 1, #expiries, 2 do
  local consumer, alive = expiries[index], tonumber(expiries[index + 1]) > now
  for number, lane in ipairs(lanes_of(consumer)) do
    holders[#holders + 1] = { consumer, lane.queue, call('HLEN', held_key(consumer, number)), alive and 1 or 0 }
  end
end
local due = call('ZCOUNT', delayed, '-inf', now_seconds())
return { listed, due, call('ZCARD', delayed) - due, call('LLEN', failed), holders }
