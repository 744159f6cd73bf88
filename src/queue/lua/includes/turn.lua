-- The turn of a serial consumer.
-- @include namespace
-- @include epoch

local function has_turn(consumer, lanes)
  for _, lane in ipairs(lanes) do
    if call('HGET', turns, lane.queue) ~= consumer then return false end
  end
  return true
end

local function take_turn(consumer, lanes)
  for _, lane in ipairs(lanes) do call('HSET', turns, lane.queue, consumer) end
end

-- For a consumer that has the turn by its own clock. True if it is in time to take back what Redis has forgotten.
local function reclaim_turn(consumer, registration, lease_ms)
  if reclaim_ms(base .. 'epoch') == 0 then return false end
  call('ZADD', leases, now_ms() + lease_ms, consumer)
  call('HSET', consumers, consumer, registration)
  take_turn(consumer, cjson.decode(registration).lanes)
  return true
end
