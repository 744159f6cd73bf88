-- Deletes a queue's messages from a page of the delayed set, latest first, with their results and unique keys.
-- Replies with how many it deleted, and how many it kept.
--
-- KEYS  absent, delayed; as needed, the result and unique keys of the messages
-- ARGV  queue, how many have been kept so far
-- @include message
-- @include state
-- @include page

local page, doomed = read_ranks('ZREVRANGE', delayed, tonumber(ARGV[2]), math.huge), {}
for _, raw in ipairs(page) do
  if queue_of(raw) == ARGV[1] then doomed[#doomed + 1] = { raw = raw, keys = need_state_keys(raw) } end
end
if missing then return undeclared() end

allow_when_full()
for _, message in ipairs(doomed) do
  call('ZREM', delayed, message.raw)
  if message.keys then set_state(message.keys[1], message.keys[2], '', 0) end
end
return { #doomed, #page - #doomed }
