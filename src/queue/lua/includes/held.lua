-- The messages that consumers hold.
-- @include message

local function held_key(consumer, lane_number) return base .. 'held:' .. consumer .. ':' .. lane_number end

local function crashes_key(queue) return base .. 'crashes:' .. queue end

local function lanes_of(consumer) return cjson.decode(call('HGET', consumers, consumer) or '{"lanes":[]}').lanes end

local function put_first(lane, raw) call(lane.bare and 'LPUSH' or 'RPUSH', lane.key, raw) end

-- Returns to the front of their lanes, in order, the messages that a consumer holds, but for the tickets in keep.
local function give_back(consumer, lanes, keep)
  local returned = {}
  for number, lane in ipairs(lanes) do
    local held = held_key(consumer, number)
    local tickets = call('HKEYS', held)
    table.sort(tickets, function(a, b) return tonumber(a) > tonumber(b) end)
    for _, ticket in ipairs(tickets) do
      if not keep[ticket] then
        local raw = call('HGET', held, ticket)
        put_first(lane, raw)
        call('HDEL', held, ticket)
        if not lane.bare then mark(raw, WAITING) end
        returned[#returned + 1] = { queue = lane.queue, raw = raw }
      end
    end
  end
  return returned
end

local function remove_consumer(consumer)
  local lanes = lanes_of(consumer)
  local returned = give_back(consumer, lanes, {})
  for _, lane in ipairs(lanes) do
    if call('HGET', turns, lane.queue) == consumer then call('HDEL', turns, lane.queue) end
  end
  call('HDEL', consumers, consumer)
  call('HDEL', fences, consumer)
  call('ZREM', leases, consumer)
  return returned
end
