-- Replies with the time, when the first lease ends, and when the first delayed message is due: all in ms, -1 for never.
-- Until then the queues change only if a key is written.
--
-- KEYS  absent, leases, delayed
-- @include namespace

local function lowest_ms(key, factor)
  local score = call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
  -- A producer may give any score, also an infinite one.
  return score and math.max(0, math.min(2 ^ 52, math.ceil(tonumber(score) * factor))) or -1
end

return { now_ms(), lowest_ms(leases, 1), lowest_ms(delayed, 1000) }
