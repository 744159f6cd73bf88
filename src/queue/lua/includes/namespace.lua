-- The keys that all queues of a namespace share, and the clock. KEYS[1] is its delayed set, KEYS[2] its failed list.

local call = redis.call
local delayed, failed = KEYS[1], KEYS[2]
local base = string.sub(delayed, 1, -#'delayed' - 1)
local leases, consumers, turns, fences = base .. 'leases', base .. 'consumers', base .. 'turns', base .. 'fences'

-- Redis's clock is the only one, so the hosts' clocks need not agree.
local function now_seconds()
  local time = call('TIME')
  return time[1] + time[2] / 1e6
end

local function now_ms() return math.floor(now_seconds() * 1000) end

-- A full Redis refuses a script only at its first write, and never a deletion. Consumers must be able to drain it.
local function allow_when_full() call('HDEL', consumers, '') end
