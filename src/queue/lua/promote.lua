-- Moves a page of due messages to their queues. Replies with how many are still due.
--
-- KEYS  absent, delayed, failed; as needed, the waiting lists
-- @include message
-- @include page

local due = call('ZCOUNT', delayed, '-inf', now_seconds())
local page = read_ranks('ZRANGE', delayed, 0, due)
local by_list = {}
for _, raw in ipairs(page) do
  local queue = queue_of(raw)
  local list = queue and base .. 'waiting' .. queue or failed
  if not by_list[list] then by_list[need(list)] = {} end
  table.insert(by_list[list], raw)
end
if missing then return undeclared() end

allow_when_full()
for list, messages in pairs(by_list) do
  local kind = call('TYPE', list).ok
  if list ~= failed and kind ~= 'list' and kind ~= 'none' then
    local cause = '"error":"the key of its queue holds a ' .. kind .. ', not a list"}'
    for index, raw in ipairs(messages) do messages[index] = string.gsub(raw, '}%s*$', ',' .. cause) end
    list = failed
  end
  call('LPUSH', list, unpack(messages))
end
if #page > 0 then call('ZREMRANGEBYRANK', delayed, 0, #page - 1) end
return due - #page
