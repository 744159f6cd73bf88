-- Reads the fields of a message.
-- @include namespace
-- @include declare

-- Reads only what comes before "data" when the field is there: that is faster, and cjson refuses some valid JSON.
local function envelope(raw, field)
  local at = string.find(raw, '"data"', 1, true)
  if at then
    local ok, head = pcall(cjson.decode, string.sub(raw, 1, at + 5) .. ':0}')
    if ok and type(head) == 'table' and head[field] and (field == 'queue' or head.id and head.queue) then
      return head
    end
  end
  local ok, all = pcall(cjson.decode, raw)
  return ok and type(all) == 'table' and all or {}
end

local function text(value)
  if type(value) == 'number' then return string.format('%.17g', value) end
  return type(value) == 'string' and value or nil
end

local function queue_of(raw)
  -- The usual message needs no parser: its name has no escape, and comes before any nested object.
  local _, at = string.find(raw, ',"queue":"', 1, true)
  local name = at and (string.find(raw, '{', 2, true) or at) >= at and string.match(raw, '^([^"\\]*)"', at + 1)
  return name or text(envelope(raw, 'queue').queue)
end

-- The result key and unique key of a tracked message, the second "" if it has none. Nil if it is not tracked.
local function need_state_keys(raw)
  if not string.find(raw, '"track"', 1, true) then return end
  local message = envelope(raw, 'track')
  local id, queue, unique = text(message.id), text(message.queue), text(message.unique)
  if message.track ~= true or not id then return end
  local escaped = queue and unique and string.gsub(queue, '[%%:]', { ['%'] = '%25', [':'] = '%3A' })
  return { need(base .. 'result:' .. id), escaped and need(base .. 'unique:' .. escaped .. ':' .. unique) or '' }
end
