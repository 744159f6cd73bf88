-- Queues a batch, once however often it arrives. It is made of sendings, each of which is queued whole or not at all.
-- Replies with what was not queued: the sending's number and the message's number in it, with "duplicate" and the id
-- of the first with its unique key, or with "error" and the cause.
--
-- KEYS  absent, the sender's receipt, delayed, and those in ARGV
-- ARGV  the batch's number, which rises; then for each sending its waiting list and its number of messages, followed by
--       these: -N and N texts for a run of plain ones; else the delay in ms, the text, the result key or "", and the
--       unique key or ""
-- @include state

local receipt, batch = KEYS[2], ARGV[1]
local RECEIPT_TTL_MS = '60000'

-- The batch's number, and behind it any exceptions.
local last = call('GET', receipt)
if last then
  local number, packed = string.match(last, '^(%d+) ?(.*)$')
  if tonumber(batch) <= tonumber(number) then return packed == '' and {} or cmsgpack.unpack(packed) end
end
-- Written first, so that a Redis that takes no writes refuses the whole batch.
call('SET', receipt, batch, 'PX', RECEIPT_TTL_MS)

local function error_of(...)
  local outcome = redis.pcall(...)
  return type(outcome) == 'table' and outcome.err
end

local exceptions, at, sending = {}, 2, 0
while at <= #ARGV do
  local list, count, number = ARGV[at], tonumber(ARGV[at + 1]), 0
  -- What could refuse a later message refuses the first.
  local refusal = count > 1 and (error_of('LLEN', list) or error_of('ZCARD', delayed))
  at = at + 2
  while number < count do
    local delay_ms = tonumber(ARGV[at])
    if delay_ms < 0 then
      refusal = refusal or error_of('LPUSH', list, unpack(ARGV, at + 1, at - delay_ms))
      at, number = at + 1 - delay_ms, number - delay_ms
    else
      local raw, result_key, unique_key = unpack(ARGV, at + 1, at + 3)
      local first = unique_key ~= '' and call('GET', unique_key)
      if first then
        exceptions[#exceptions + 1] = { sending, number, 'duplicate', first }
      elseif delay_ms > 0 then
        refusal = refusal or error_of('ZADD', delayed, now_seconds() + delay_ms / 1000, raw)
      else
        refusal = refusal or error_of('LPUSH', list, raw)
      end
      if not first and not refusal then set_state(result_key, unique_key, WAITING, UNFINISHED_TTL_MS + delay_ms) end
      at, number = at + 4, number + 1
    end
  end
  if refusal then exceptions[#exceptions + 1] = { sending, 0, 'error', refusal } end
  sending = sending + 1
end
if #exceptions > 0 then call('SET', receipt, batch .. ' ' .. cmsgpack.pack(exceptions), 'PX', RECEIPT_TTL_MS) end
return exceptions
