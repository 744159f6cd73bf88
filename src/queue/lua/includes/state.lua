-- The state of a tracked message.
-- @include namespace

local WAITING = '{"state":"waiting","result":null,"error":null}'
local RUNNING = '{"state":"running","result":null,"error":null}'
-- A message that no consumer of ours ever finishes must not hold its keys for ever.
local UNFINISHED_TTL_MS = 30 * 86400000

-- Either key may be "", for none. The unique key lives as long as the state, unless it is freed. A time of 0 removes both.
local function set_state(result_key, unique_key, state, ttl_ms, frees_unique)
  if result_key == '' then return end
  local function keep(key, value, for_ms)
    if for_ms > 0 then call('SET', key, value, 'PX', whole(for_ms)) else call('DEL', key) end
  end
  keep(result_key, state, ttl_ms)
  local id = string.sub(result_key, #base + #'result:' + 1)
  if unique_key ~= '' and (call('GET', unique_key) or id) == id then keep(unique_key, id, frees_unique and 0 or ttl_ms) end
end
