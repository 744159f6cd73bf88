-- One step in removing many failed messages. Removing from the middle of a list costs its length each time, so a sweep
-- takes pages off the old end and puts what it keeps on the new end: after one round they are in order again.
-- `sweep` holds how far it has come, so that sweeps take turns, and the next finishes one that was interrupted.
-- Replies with "busy", "resumed" or "ok", how many it removed, and the next page, oldest first.
--
-- KEYS  absent, failed, sweep, and those in ARGV
-- ARGV  a token, the length and SHA-1 of the page last read (0 at first); then for each message to remove: its place
--       in that page, and the five arguments of `requeue`
-- @include requeue
-- @include page

local sweep, token, length = base .. 'sweep', ARGV[1], tonumber(ARGV[2])
local TURN_MS = 5000

allow_when_full()
local owner, ends, left = unpack(call('HMGET', sweep, 'owner', 'ends', 'left'))
if owner and owner ~= token and tonumber(ends) > now_ms() then return { 'busy', 0, {} } end
local status, removed = owner and owner ~= token and 'resumed' or 'ok', 0
left = math.min(tonumber(left) or math.huge, call('LLEN', failed))

local page = owner == token and read_leftwards(failed, 0, length) or {}
if #page > 0 and redis.sha1hex(table.concat(page, '\n')) == ARGV[3] then
  local lists = {}
  for at = 4, #ARGV, 6 do lists[ARGV[at + 1]] = true end
  -- Fails now, and not half way, if a destination is no list.
  for list in pairs(lists) do
    if list ~= '' then call('LLEN', list) end
  end
  for at = 4, #ARGV, 6 do
    requeue(at + 1)
    page[tonumber(ARGV[at])], removed = false, removed + 1
  end
  local kept = {}
  for index = 1, length do
    if page[index] then kept[#kept + 1] = page[index] end
  end
  call('LTRIM', failed, 0, -length - 1)
  if #kept > 0 then call('LPUSH', failed, unpack(kept)) end
  left = left - length
end

if left > 0 then
  call('HSET', sweep, 'owner', token, 'ends', whole(now_ms() + TURN_MS), 'left', left)
else
  call('DEL', sweep)
end
return { status, removed, (read_leftwards(failed, 0, left)) }
