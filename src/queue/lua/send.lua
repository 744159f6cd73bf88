-- Queues a batch of messages, once however often it arrives. Replies with what was not queued: the message's number
-- with "duplicate" and the id of the first with its unique key, or with "error" and the cause.
--
-- KEYS  absent, the sender's receipt, delayed, and those in ARGV
-- ARGV  the batch's number, which rises; then for each message: its text, waiting list, delay in ms, result key or "",
--       unique key or ""
-- @include state

local receipt, batch = KEYS[2], tonumber(ARGV[1])
local RECEIPT_TTL_MS = 60000

local last = call('GET', receipt)
if last then
  local number, exceptions = cmsgpack.unpack(last)
  if batch <= number then return exceptions end
end
-- Written first, so that a Redis that takes no writes refuses the whole batch.
call('SET', receipt, cmsgpack.pack(batch, {}), 'PX', RECEIPT_TTL_MS)

local exceptions = {}
for at = 2, #ARGV, 5 do
  local raw, list, delay_ms, result_key, unique_key = unpack(ARGV, at, at + 4)
  local number, first = (at - 2) / 5, unique_key ~= '' and call('GET', unique_key)
  delay_ms = tonumber(delay_ms)
  local outcome = first
    or delay_ms > 0 and redis.pcall('ZADD', delayed, now_seconds() + delay_ms / 1000, raw)
    or redis.pcall('LPUSH', list, raw)
  if type(outcome) == 'number' then
    set_state(result_key, unique_key, WAITING, UNFINISHED_TTL_MS + delay_ms)
  else
    exceptions[#exceptions + 1] = { number, first and 'duplicate' or 'error', first or outcome.err }
  end
end
if #exceptions > 0 then call('SET', receipt, cmsgpack.pack(batch, exceptions), 'PX', RECEIPT_TTL_MS) end
return exceptions
