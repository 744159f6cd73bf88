-- Counts all that can be counted without reading a message, and lists the consumers.
--
-- KEYS  absent, leases, consumers, delayed, failed, the lists in ARGV; as needed, what each consumer holds
-- ARGV  the lists to count
-- @include namespace
-- @include declare

local now, rows = now_ms(), {}
local ends = call('ZRANGE', leases, 0, -1, 'WITHSCORES')
for at = 1, #ends, 2 do
  local registration, keys = call('HGET', consumers, ends[at]) or '{"lanes":[]}', {}
  for number in ipairs(cjson.decode(registration).lanes) do keys[number] = need(held_key(ends[at], number)) end
  rows[#rows + 1] = { ends[at], registration, tonumber(ends[at + 1]) > now and 1 or 0, keys }
end
if missing then return undeclared() end

for _, row in ipairs(rows) do
  for number, key in ipairs(row[4]) do row[4][number] = call('HLEN', key) end
end
local listed = 0
for _, list in ipairs(ARGV) do listed = listed + call('LLEN', list) end
local due = call('ZCOUNT', delayed, '-inf', now_seconds())
return { listed, due, call('ZCARD', delayed) - due, call('LLEN', failed), rows }
