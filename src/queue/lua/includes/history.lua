-- What has happened to a queue: its totals, its last failure, and when it was last resumed.
-- @include namespace

-- 35 days. As text, since each request of a busy consumer would otherwise format it.
local HISTORY_TTL_MS = '3024000000'

local function write_history(command, queue, ...)
  local history = base .. 'history:' .. queue
  call(command, history, ...)
  call('PEXPIRE', history, HISTORY_TTL_MS)
end
