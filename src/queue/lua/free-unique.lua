-- Frees a unique key, unless its message is unfinished. Replies with "freed", "unused", "waiting" or "running", and
-- the message's id.
--
-- KEYS  absent, the unique key; as needed, the result key
-- @include namespace
-- @include declare

local id = call('GET', KEYS[2])
if not id then return { 'unused', '' } end
local result = need(base .. 'result:' .. id)
if missing then return undeclared() end

-- A finished state may hold a large result, and begins with its name. A producer may have spelt the first one otherwise.
local state = string.match(call('GETRANGE', result, 0, 200), '"state"%s*:%s*"(%a+)"')
if state == 'waiting' or state == 'running' then return { state, id } end
call('DEL', KEYS[2])
return { 'freed', id }
