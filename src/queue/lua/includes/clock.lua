-- Redis's clock is the only one, so the hosts' clocks need not agree.

local call = redis.call

local function now_seconds()
  local time = call('TIME')
  return time[1] + time[2] / 1e6
end

local function now_ms() return math.floor(now_seconds() * 1000) end

-- Lua would write a large number with an exponent.
local function whole(number) return string.format('%.0f', number) end
