-- A consumer's main request: renews its lease, records its handlers' answers, and claims more messages.
-- An answer counts only while its message is still held, so a repeated request records nothing twice.
--
-- KEYS  absent, leases, consumers, turns, fences, delayed, failed, paused, epoch, the streak and the probes; for each
--       lane its list, held, crashes, history, pause, starts and limited; the result and unique keys in ARGV; as needed,
--       what other consumers hold of a serial queue
-- ARGV  consumer, its registration as JSON, the request as JSON (see exchange.ts); then for each move: the new text,
--       the final state, the result key and the unique key, each "" for none
-- @include declare
-- @include state
-- @include turn
-- @include page
-- @include history
-- @include rate

local consumer, request = ARGV[1], cjson.decode(ARGV[3])
local lanes = cjson.decode(ARGV[2]).lanes
local STREAK_TTL_MS = 3600000

-- A request that was given up on may still arrive. The next one sets a fence, which shuts out all before it.
if request.firstTicket < tonumber(call('HGET', fences, consumer) or 0) then return end

local holds_turn = request.serial and has_turn(consumer, lanes)
local held_by_others = {}
if request.serial and not holds_turn and request.want > 0 then
  local mine = {}
  for _, lane in ipairs(lanes) do mine[lane.queue] = true end
  for _, other in ipairs(call('ZRANGE', leases, 0, -1)) do
    for number, lane in ipairs(other ~= consumer and lanes_of(other) or {}) do
      if mine[lane.queue] then table.insert(held_by_others, need(held_key(other, number))) end
    end
  end
  if missing then return undeclared() end
end

local is_full = #request.moves > 0 and string.find((redis.pcall('SET', absent, '', 'XX') or {}).err or '', 'OOM')
allow_when_full()
if request.fence then call('HSET', fences, consumer, request.firstTicket) end

-- A lease that ends at 0 is that of a consumer whose messages are being recovered.
local lost = tonumber(call('ZSCORE', leases, consumer) or 0) == 0
if request.hadTurn and not holds_turn then
  holds_turn = reclaim_turn(consumer, ARGV[2], request.leaseMs)
  lost = not holds_turn
end
call('ZADD', leases, now_ms() + request.leaseMs, consumer)
if lost or request.register then call('HSET', consumers, consumer, ARGV[2]) end

local held, crashes = {}, {}
for number, lane in ipairs(lanes) do
  held[number] = held_key(consumer, number)
  crashes[number] = call('EXISTS', base .. 'crashes:' .. lane.queue) == 1 and base .. 'crashes:' .. lane.queue
end

-- Record ---------------------------------------------------------------------------------------------------------------

for _, survivor in ipairs(request.survivors) do
  local key, digest = crashes[survivor[1]], survivor[2]
  if key then call('HDEL', key, digest, digest .. ':alone') end
end

local done = {}
for number, tickets in ipairs(request.done) do
  done[number] = #tickets > 0 and call('HDEL', held[number], unpack(tickets)) or 0
end

local NO_ROOM = '{"state":"done","result":null,"error":"its result could not be kept: Redis is out of memory"}'

for index, move in ipairs(request.moves) do
  local number, ticket, to, delay_ms, frees_unique = unpack(move)
  local lane, text, state, result_key, unique_key = lanes[number], unpack(ARGV, 4 * index, 4 * index + 3)
  if call('HEXISTS', held[number], ticket) == 1 then
    -- In a full Redis, a result may take only the room that its message frees.
    if is_full and to == 'nowhere' and #state > call('HSTRLEN', held[number], ticket) + #NO_ROOM then state = NO_ROOM end
    if to == 'nowhere' then done[number] = done[number] + 1 end
    if to == 'failed' then
      call('LPUSH', failed, text ~= '' and text or call('HGET', held[number], ticket))
      call('HINCRBY', base .. 'history:' .. lane.queue, 'failed', 1)
      write_history('HSET', lane.queue, 'failed_at', whole(now_ms()), 'failure', state)
    end
    if to == 'delayed' then call('ZADD', delayed, now_seconds() + delay_ms / 1000, text) end
    call('HDEL', held[number], ticket)
    if to == 'front' then
      -- Held again, until it is given back in its place. A plain list's lane for envelopes is the one before it.
      call('HSET', held[lane.bare and number - 1 or number], ticket, text)
      -- It names the message, so that cancelling that ends the wait.
      if delay_ms > 0 then call('SET', base .. 'pause:' .. lane.queue, redis.sha1hex(text), 'PX', whole(delay_ms)) end
    end
    if state ~= '' then
      set_state(result_key, unique_key, state, request.resultTtlMs, frees_unique)
    else
      set_state(result_key, unique_key, WAITING, UNFINISHED_TTL_MS + delay_ms)
    end
  end
end

for number, count in ipairs(done) do
  if count > 0 then write_history('HINCRBY', lanes[number].queue, 'done', count) end
end

local streak, probes = base .. 'streak:' .. lanes[1].queue, base .. 'probes:' .. lanes[1].queue
if request.news.succeeded then call('DEL', streak, probes) end
if #request.news.failures > 0 then
  call('SADD', streak, unpack(request.news.failures))
  call('PEXPIRE', streak, STREAK_TTL_MS)
end

local holding = 0
for _, key in ipairs(held) do holding = holding + call('HLEN', key) end

local claimed, suspects, wait_ms, more, paused_lanes, rate_wait_ms = {}, {}, 0, false, {}, 0
local function reply(is_quiet)
  local streak_length = call('SCARD', streak)
  return {
    lost and 1 or 0, holding, streak_length, wait_ms, more and 1 or 0, claimed, suspects, paused_lanes, rate_wait_ms,
    is_quiet and 1 or 0,
  }
end
if request.want == 0 then return reply() end

-- Take the turn --------------------------------------------------------------------------------------------------------

-- A lane is closed by another's turn. For a serial consumer, one that is closed or awaits a retry closes all.
local closed = {}
for number, lane in ipairs(lanes) do
  closed[number] = (call('HGET', turns, lane.queue) or consumer) ~= consumer
  if closed[number] then wait_ms = request.pollMs end
end
if request.serial then
  -- Consumers that are not serial, as during a rolling change, stop at the turn but finish what they have.
  local is_quiet = true
  for _, key in ipairs(held_by_others) do
    if call('EXISTS', key) == 1 then wait_ms, is_quiet = request.pollMs, false end
  end
  if wait_ms > 0 then
    for _, lane in ipairs(lanes) do is_quiet = is_quiet and call('EXISTS', lane.key) == 0 end
    return reply(is_quiet)
  end
  for _, lane in ipairs(lanes) do wait_ms = math.max(wait_ms, call('PTTL', base .. 'pause:' .. lane.queue)) end
  if not holds_turn then
    take_turn(consumer, lanes)
    wait_ms = math.max(wait_ms, reclaim_ms(base .. 'epoch'))
    if wait_ms > 0 then call('SET', base .. 'pause:' .. lanes[1].queue, 1, 'PX', whole(wait_ms)) end
  end
  if wait_ms > 0 then
    -- Negative: the turn is ours, and has to wait.
    wait_ms = -math.min(wait_ms, request.pollMs)
    return reply()
  end
end

-- Claim ----------------------------------------------------------------------------------------------------------------

for number, lane in ipairs(lanes) do
  if call('HEXISTS', paused, lane.queue) == 1 then closed[number], paused_lanes[#paused_lanes + 1] = true, number end
end

if request.rate then
  local allowed, next_ms = room_in_rate(request.rate, lanes, math.min(request.want, PAGE_MESSAGES))
  if allowed == 0 then
    for number, lane in ipairs(lanes) do
      if not closed[number] and call('LLEN', lane.key) > 0 then
        rate_wait_ms = next_ms
        mark_rate_limited(request.rate, lane.queue, next_ms)
      end
    end
    return reply()
  end
  request.want = allowed
end

-- Probes that each cost a message are paced here, so that more consumers lose no more. The first waits too.
local function put_off_costly_probe()
  local delay_ms = math.min(120000, 3000 * 3 ^ (call('HINCRBY', probes, 'count', 1) - 1))
  call('HSET', probes, 'next', whole(now_ms() + delay_ms))
  call('PEXPIRE', probes, STREAK_TTL_MS)
end

if request.costly then
  if call('EXISTS', probes) == 0 then put_off_costly_probe() end
  if now_ms() < tonumber(call('HGET', probes, 'next')) then
    wait_ms = request.pollMs
    return reply()
  end
end

local count, bytes, room, stop = 0, 0, request.room, false

local function is_retry(raw)
  local at = string.find(raw, '"nonce"', 1, true)
  return at and at < (string.find(raw, '"data"', 1, true) or 0)
end

-- While it holds back, a consumer tries messages other than the oldest, which may be a run of bad ones. From the
-- place that it names, with the lanes laid end to end, it looks a little way for one that has not failed yet.
local function pop_probe(lane)
  local length, read = call('LLEN', lane.key), 0
  local place = math.floor(request.place * #lanes % 1 * math.min(length, 100000))
  local function at(depth) return call('LINDEX', lane.key, lane.bare and -depth - 1 or depth) end
  local function take(raw) return call('LREM', lane.key, lane.bare and -1 or 1, raw) > 0 and raw end
  local first, last, step = 0, math.min(length, 200) - 1, 1
  if request.probe == 'any' then first, last, step = place, math.max(0, place - 200), -1 end
  for depth = first, last, step do
    local raw = at(depth)
    if lane.bare or not is_retry(raw) then return take(raw) end
    read = read + #raw
    if read >= PAGE_BYTES then break end
  end
  return request.probe ~= 'untried' and take(at(place))
end

-- A suspect is a message that has outlived consumers. `crashes.ts` explains its weight.
local function may_run_suspect(number, raw)
  local digest = redis.sha1hex(raw)
  local record = call('HMGET', crashes[number], digest, digest .. ':alone')
  local deaths = tonumber(record[1] or 0)
  if deaths == 0 then return true end
  local weight = request.weights[math.min(deaths, #request.weights)]
  if deaths > 1 then
    if count >= request.free then return false, 'busy' end
    if weight > room then return false, 'crowded' end
    stop = weight == request.weights[#request.weights]
  end
  room = room - weight
  suspects[#suspects + 1] = { request.firstTicket + count, digest, deaths, record[2] and 1 or 0 }
  return true
end

-- Sizes are known only afterwards, so few are taken at once: one at first, and after a large one.
local function pop_oldest(lane, messages, first_ticket, fields)
  local pop, size, step = lane.bare and 'LPOP' or 'RPOP', 0, 1
  local most = math.min(request.want, PAGE_MESSAGES) - count
  while size < most and bytes < PAGE_BYTES do
    local some, total = call(pop, lane.key, step < most - size and step or most - size), 0
    if not some then break end
    for index = 1, #some do
      local raw = some[index]
      size, total = size + 1, total + #raw
      messages[size], fields[2 * size - 1], fields[2 * size] = raw, first_ticket + size - 1, raw
    end
    bytes, step = bytes + total, total > 65536 and 1 or 8
  end
  count = count + size
end

-- One at a time, for a probe or a lane with suspects.
local function pick(number, messages, fields)
  local lane = lanes[number]
  for _ = 1, math.min(call('LLEN', lane.key), PAGE_MESSAGES) do
    if stop or count >= request.want or bytes >= PAGE_BYTES then break end
    local raw
    if request.probe then
      raw = pop_probe(lane)
    else
      raw = call(lane.bare and 'LPOP' or 'RPOP', lane.key)
    end
    if not raw then break end
    bytes = bytes + #raw
    local runs, reason = true, nil
    if crashes[number] then runs, reason = may_run_suspect(number, raw) end
    if runs then
      messages[#messages + 1] = raw
      fields[2 * #messages - 1], fields[2 * #messages] = request.firstTicket + count, raw
      count = count + 1
    else
      -- With no place free it keeps its place. Otherwise it goes to the back, and lets others use the free ones.
      stop, wait_ms = reason == 'busy', request.pollMs
      call(stop == lane.bare and 'LPUSH' or 'RPUSH', lane.key, raw)
    end
  end
end

for number = 1, #lanes do claimed[number] = {} end
for turn = 1, #lanes do
  local number = request.probe == 'any' and (turn - 1 + math.floor(request.place * #lanes)) % #lanes + 1 or turn
  local fields = {}
  if not closed[number] and not stop then
    if request.probe or crashes[number] then
      pick(number, claimed[number], fields)
    else
      pop_oldest(lanes[number], claimed[number], request.firstTicket + count, fields)
    end
  end
  if #fields > 0 then call('HSET', held[number], unpack(fields)) end
end
if request.rate and count > 0 then record_starts(request.rate, lanes, count) end
if request.costly and count > 0 then put_off_costly_probe() end
more = count > 0 and (stop or bytes >= PAGE_BYTES or count >= math.min(request.want, PAGE_MESSAGES))
return reply()
