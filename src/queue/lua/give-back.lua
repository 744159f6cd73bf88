-- Returns a page of the messages that a consumer holds to the front of their lanes, in order. Unless the reason is
-- "surplus", the consumer is removed with the last of them. Replies with how many it returned, and how many are left.
--
-- KEYS  absent, leases, consumers, turns, fences; as needed, each lane's list, held and crashes, and the result and
--       unique keys of the messages
-- ARGV  consumer, "surplus", "left", "expired" or "exited"; for surplus, the first ticket not to touch, then the
--       tickets to keep
-- @include message
-- @include state
-- @include page

local consumer, reason, below = ARGV[1], ARGV[2], tonumber(ARGV[3]) or math.huge
local is_dead = reason == 'expired' or reason == 'exited'
local CRASHES_TTL_MS = 86400000

local lease_end = tonumber(call('ZSCORE', leases, consumer))
if not lease_end or (reason == 'expired' and lease_end > now_ms()) then return { 0, 0 } end

local lanes, keep = lanes_of(consumer), {}
for at = 4, #ARGV do keep[tonumber(ARGV[at])] = true end
for number, lane in ipairs(lanes) do
  lane.held, lane.crashes = need(held_key(consumer, number)), need(base .. 'crashes:' .. lane.queue)
  need(lane.key)
end
if missing then return undeclared() end

local page, bytes, total = {}, 0, 0
for _, lane in ipairs(lanes) do
  local tickets = {}
  for _, field in ipairs(call('HKEYS', lane.held)) do
    local ticket = tonumber(field)
    if ticket < below and not keep[ticket] then tickets[#tickets + 1] = ticket end
  end
  table.sort(tickets)
  total = total + #tickets
  for index = #tickets, 1, -1 do
    if #page >= PAGE_MESSAGES or bytes >= PAGE_BYTES then break end
    local raw = call('HGET', lane.held, tickets[index])
    bytes = bytes + #raw
    page[#page + 1] = { lane = lane, ticket = tickets[index], raw = raw, keys = not lane.bare and need_state_keys(raw) }
  end
end
if missing then return undeclared() end

allow_when_full()
local counted = {}
for _, message in ipairs(page) do
  local lane = message.lane
  call(lane.bare and 'LPUSH' or 'RPUSH', lane.key, message.raw)
  call('HDEL', lane.held, message.ticket)
  if message.keys then set_state(message.keys[1], message.keys[2], WAITING, UNFINISHED_TTL_MS) end
  local digest = is_dead and redis.sha1hex(message.raw)
  if digest and not counted[digest] then
    counted[digest] = true
    call('HINCRBY', lane.crashes, digest, 1)
    if total == 1 and lease_end > 0 then
      call('HSET', lane.crashes, digest .. ':alone', 1)
    else
      call('HDEL', lane.crashes, digest .. ':alone')
    end
    call('PEXPIRE', lane.crashes, CRASHES_TTL_MS)
  end
end

if reason ~= 'surplus' and #page == total then
  for _, lane in ipairs(lanes) do
    if call('HGET', turns, lane.queue) == consumer then call('HDEL', turns, lane.queue) end
  end
  call('HDEL', consumers, consumer)
  call('HDEL', fences, consumer)
  call('ZREM', leases, consumer)
elseif is_dead then
  -- Should it wake now, it must learn that it has lost messages.
  call('ZADD', leases, 0, consumer)
end
return { #page, total - #page }
