-- Looks through a page of a list, sorted set or hash for messages that may have an id. Replies with how many it read,
-- and those. Pages run towards the end at which messages leave, so new ones can make it read one twice, but skip none.
--
-- KEYS  absent, the key
-- ARGV  how many have been read, the letters and digits that the id begins with
-- @include page

local key, from, start = KEYS[2], tonumber(ARGV[1]), ARGV[2]
local kind, page = call('TYPE', key).ok, {}
if kind == 'list' then
  page = read_rightwards(key, from, math.huge)
elseif kind == 'zset' then
  page = read_ranks('ZREVRANGE', key, from, math.huge)
elseif kind == 'hash' then
  -- What a consumer holds, newest first.
  local tickets = call('HKEYS', key)
  table.sort(tickets, function(a, b) return tonumber(a) > tonumber(b) end)
  page = read_page(function(offset) return { call('HGET', key, tickets[from + offset + 1]) } end, #tickets - from, 1)
end

local found, pattern, find = {}, '"id"%s*:%s*"?' .. start, string.find
for _, raw in ipairs(page) do
  if find(raw, start, 1, true) and find(raw, pattern) then found[#found + 1] = raw end
end
return { #page, found }
