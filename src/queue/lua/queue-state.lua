-- Replies with the time, and for each queue: whether it is paused, whether a rate limits it, how many ms its next
-- message has waited or -1 if that is unknown, and its history.
--
-- KEYS  absent, paused; for each queue its history, limited and lists
-- ARGV  1 to read the next messages; then for each queue its name, and its plain list or ""
-- @include message

local now = now_ms()

local function wait_ms(queue, plain_list)
  if ARGV[1] ~= '1' or (plain_list ~= '' and call('LLEN', plain_list) > 0) then return -1 end
  local raw = call('LINDEX', base .. 'waiting' .. queue, -1)
  if not raw then return 0 end
  local message = envelope(raw, 'time')
  local sent = tonumber(message.time) or 0
  -- `time` is in whole seconds, so the message may have come up to a second later.
  local since = tonumber(message.waits_since) or sent > 0 and sent + 1 + (tonumber(message.delay) or 0)
  return since and math.max(0, now - since * 1000) or -1
end

local rows = {}
for at = 2, #ARGV, 2 do
  local queue = ARGV[at]
  local history = call('HMGET', base .. 'history:' .. queue, 'done', 'failed', 'failed_at', 'failure', 'resumed_at')
  local is_limited = call('EXISTS', base .. 'limited:' .. queue)
  rows[#rows + 1] = { call('HEXISTS', paused, queue), is_limited, wait_ms(queue, ARGV[at + 1]), history }
end
return { now, rows }
