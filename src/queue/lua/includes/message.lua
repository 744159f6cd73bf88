-- Reads a message, and sets the state of a tracked one.
-- @include namespace

local WAITING = '{"state":"waiting","result":null,"error":null}'
local RUNNING = '{"state":"running","result":null,"error":null}'
local UNFINISHED_TTL_MS = 30 * 86400000

-- Reads only what comes before "data" when the field is there: that is faster, and cjson refuses some valid JSON.
local function envelope(raw, field)
  local at = string.find(raw, '"data"', 1, true)
  if at then
    local ok, head = pcall(cjson.decode, string.sub(raw, 1, at + 5) .. ':0}')
    if ok and type(head) == 'table' and head[field] and (field == 'queue' or head.id and head.queue) then
      return head
    end
  end
  local ok, whole = pcall(cjson.decode, raw)
  return ok and type(whole) == 'table' and whole or {}
end

local function text(value)
  if type(value) == 'number' then return string.format('%.17g', value) end
  return type(value) == 'string' and value or nil
end

local function queue_of(raw) return text(envelope(raw, 'queue').queue) end

local function unique_key(queue, key)
  return base .. 'unique:' .. string.gsub(queue, '[%%:]', { ['%'] = '%25', [':'] = '%3A' }) .. ':' .. key
end

-- Sets the state of a tracked message. Its unique key lives as long as the state; a time of 0 removes both.
local function mark(raw, state, ttl_ms)
  if not string.find(raw, '"track"', 1, true) then return end
  local message = envelope(raw, 'track')
  local id, queue, unique = text(message.id), text(message.queue), text(message.unique)
  if message.track ~= true or not id then return end
  ttl_ms = ttl_ms or UNFINISHED_TTL_MS
  local function keep(key, value)
    if ttl_ms > 0 then call('SET', key, value, 'PX', string.format('%.0f', ttl_ms)) else call('DEL', key) end
  end
  keep(base .. 'result:' .. id, state)
  if queue and unique then
    local key = unique_key(queue, unique)
    if (call('GET', key) or id) == id then keep(key, id) end
  end
end
