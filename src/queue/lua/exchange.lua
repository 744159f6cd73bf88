-- A consumer's one request: record answers, give back what it does not keep, claim more.
-- An answer counts only while its message is still held, so a repeated request records nothing twice.
--
-- KEYS  delayed, failed, then each lane
-- ARGV  consumer, its lanes as JSON, the request as JSON (see exchange.ts), then a text and a state for each move
-- @include held

allow_when_full()
local consumer, request = ARGV[1], cjson.decode(ARGV[3])
-- A request that was given up on may still arrive. The next one has "keep", and shuts out all before it.
if request.firstTicket < tonumber(call('HGET', fences, consumer) or 0) then return end
if request.keep then call('HSET', fences, consumer, request.firstTicket) end
local lanes = cjson.decode(ARGV[2]).lanes
local joined = call('ZADD', leases, now_ms() + request.leaseMs, consumer)
if joined == 1 then call('HSET', consumers, consumer, ARGV[2]) end

local held, suspects = {}, {}
for number, lane in ipairs(lanes) do
  held[number] = held_key(consumer, number)
  suspects[number] = call('EXISTS', crashes_key(lane.queue)) == 1
end

local function forget_crashes(number, raw)
  if raw and suspects[number] then call('HDEL', crashes_key(lanes[number].queue), redis.sha1hex(raw)) end
end

for number, tickets in ipairs(request.done) do
  if suspects[number] then
    for _, ticket in ipairs(tickets) do forget_crashes(number, call('HGET', held[number], ticket)) end
  end
  for from = 1, #tickets, 1000 do call('HDEL', held[number], unpack(tickets, from, math.min(from + 999, #tickets))) end
end

for index, move in ipairs(request.moves) do
  local number, ticket, to, delay_ms = unpack(move)
  local lane, text, state = lanes[number], ARGV[2 + 2 * index], ARGV[3 + 2 * index]
  local raw = call('HGET', held[number], ticket)
  if raw then
    if to == 'failed' then call('LPUSH', failed, text ~= '' and text or raw) end
    if to == 'delayed' then call('ZADD', delayed, now_seconds() + delay_ms / 1000, text) end
    call('HDEL', held[number], ticket)
    if to == 'front' then
      -- Held again, to be given back in its place below. A plain list's lane for envelopes is the one before it.
      call('HSET', held[lane.bare and number - 1 or number], ticket, text)
      if delay_ms > 0 then call('SET', base .. 'pause:' .. lane.queue, 1, 'PX', string.format('%.0f', delay_ms)) end
    end
    forget_crashes(number, raw)
    if not lane.bare then
      if state ~= '' then mark(raw, state, request.resultTtlMs) else mark(raw, WAITING, UNFINISHED_TTL_MS + delay_ms) end
    end
  end
end

if request.keep then
  local keep = {}
  for _, ticket in ipairs(request.keep) do keep[ticket] = true end
  give_back(consumer, lanes, keep)
end

local holding = 0
for _, key in ipairs(held) do holding = holding + call('HLEN', key) end

local function others_hold(queue)
  for _, other in ipairs(call('ZRANGE', leases, 0, -1)) do
    for number, lane in ipairs(other ~= consumer and lanes_of(other) or {}) do
      if lane.queue == queue and call('EXISTS', held_key(other, number)) == 1 then return true end
    end
  end
end

-- A lane is closed by another's turn, and for a serial consumer, all are closed by one that is closed or paused.
local closed, wait_ms = {}, 0
for number, lane in ipairs(lanes) do
  local holder = call('HGET', turns, lane.queue)
  closed[number] = holder and holder ~= consumer
  if closed[number] then wait_ms = request.pollMs end
end
if request.serial then
  if wait_ms > 0 or request.want == 0 then return { joined, holding, wait_ms, 0, {} } end
  for _, lane in ipairs(lanes) do
    -- Consumers that are not serial, as during a rolling change, stop at the turn but finish what they have.
    if call('HGET', turns, lane.queue) ~= consumer and others_hold(lane.queue) then wait_ms = request.pollMs end
  end
  for _, lane in ipairs(lanes) do
    if wait_ms == 0 then call('HSET', turns, lane.queue, consumer) end
  end
  for _, lane in ipairs(lanes) do wait_ms = math.max(wait_ms, call('PTTL', base .. 'pause:' .. lane.queue)) end
  if wait_ms > 0 then return { joined, holding, math.min(wait_ms, request.pollMs), 0, {} } end
end

local claimed, count, bytes, crashes, full = {}, 0, 0, 0, false
for number, lane in ipairs(lanes) do
  local messages = {}
  claimed[number] = messages
  while not closed[number] and not full and count < request.want and bytes < 4 * 1024 * 1024 do
    local at_once = suspects[number] and 1 or math.min(16, request.want - count)
    local page = call(lane.bare and 'LPOP' or 'RPOP', lane.key, at_once)
    if not page then break end
    local suspicion = suspects[number] and tonumber(call('HGET', crashes_key(lane.queue), redis.sha1hex(page[1])) or 0)
    if suspicion and suspicion >= request.crashesBeforeIsolation then
      full = true
      if holding + count > 0 then
        put_first(lane, page[1])
        wait_ms = request.pollMs
        break
      end
      crashes = suspicion
    end
    local fields = {}
    for index, raw in ipairs(page) do
      fields[2 * index - 1], fields[2 * index] = request.firstTicket + count, raw
      count, bytes = count + 1, bytes + #raw
      messages[#messages + 1] = raw
    end
    call('HSET', held[number], unpack(fields))
    if not lane.bare then
      for _, raw in ipairs(page) do mark(raw, RUNNING) end
    end
  end
end
return { joined, holding, wait_ms, crashes, claimed }
