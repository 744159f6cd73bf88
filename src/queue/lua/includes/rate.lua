-- A rate of `count` starts in any `periodMs`. `starts:<name>` lists the times of the last `count`, newest first, so a
-- message may start once the one `count` places before it is a period old. A consumer of several queues has one rate
-- for all, and enters each start in the list of each.
-- @include namespace

-- How many of `want` messages may start now, and if none, in how many ms the next may.
local function room_in_rate(rate, lanes, want)
  local now, most = now_ms(), math.min(want, rate.count)
  local room, wait_ms = most, 0
  for _, lane in ipairs(lanes) do
    local recent, left_ms = 0, 0
    for _, time in ipairs(call('LRANGE', base .. 'starts:' .. lane.queue, rate.count - most, rate.count - 1)) do
      if time + rate.periodMs >= now then recent, left_ms = recent + 1, time + rate.periodMs + 1 - now end
    end
    room = math.min(room, most - recent)
    if recent == most then wait_ms = math.max(wait_ms, left_ms) end
  end
  return room, wait_ms
end

local function record_starts(rate, lanes, count)
  local now, times = whole(now_ms()), {}
  for index = 1, count do times[index] = now end
  for _, lane in ipairs(lanes) do
    -- A plain list has two lanes of one queue.
    if not lane.bare then
      local starts = base .. 'starts:' .. lane.queue
      call('LPUSH', starts, unpack(times))
      call('LTRIM', starts, 0, rate.count - 1)
      call('PEXPIRE', starts, whole(rate.periodMs + 1000))
    end
  end
end

-- Tells supervisors that more instances would not help. It outlasts the wait by a part of the period, in which the
-- present ones can show that they use up the rate again.
local function mark_rate_limited(rate, queue, wait_ms)
  call('SET', base .. 'limited:' .. queue, 1, 'PX', whole(wait_ms + math.max(2000, rate.periodMs / 4)))
end
