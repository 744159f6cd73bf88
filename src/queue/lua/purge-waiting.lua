-- Deletes a page of the oldest messages of a list, with their results and unique keys. Replies with how many.
--
-- KEYS  absent, the list, the queue's pause; as needed, the result and unique keys of the messages
-- ARGV  the list, 1 if it is a plain list, the most to delete
-- @include message
-- @include state
-- @include page

local list, bare = ARGV[1], ARGV[2] == '1'
local page = (bare and read_rightwards or read_leftwards)(list, 0, tonumber(ARGV[3]))

-- Consumers move the page between two calls, so it goes as far as its keys are declared.
local count, tracked, find = #page, {}, string.find
for index = 1, bare and 0 or #page do
  local keys = find(page[index], '"track"', 1, true) and need_state_keys(page[index])
  if keys and missing then
    count = math.min(count, index - 1)
  elseif keys then
    tracked[#tracked + 1] = keys
  end
end
if missing and count == 0 then return undeclared() end

allow_when_full()
for _, keys in ipairs(tracked) do set_state(keys[1], keys[2], '', 0) end
if bare then call('LTRIM', list, count, -1) else call('LTRIM', list, 0, -count - 1) end
-- A serial queue no longer waits to retry its first message. The value 1 is a wait for another reason.
if count > 0 and call('GET', KEYS[3]) ~= '1' then call('DEL', KEYS[3]) end
return count
