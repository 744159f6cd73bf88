-- The names of a namespace's keys. A script's header lists those that it must be given, in any order after KEYS[1].
--
-- KEYS[1] is `absent`, which never exists. While a Cluster moves the slot, it refuses a request with a missing key, so
-- no script runs with its keys spread over two nodes.
-- @include clock

local absent = KEYS[1]
local base = string.sub(absent, 1, -#'absent' - 1)
local delayed, failed, paused = base .. 'delayed', base .. 'failed', base .. 'paused'
local leases, consumers, turns, fences = base .. 'leases', base .. 'consumers', base .. 'turns', base .. 'fences'

local function held_key(consumer, lane_number) return base .. 'held:' .. consumer .. ':' .. lane_number end

local function lanes_of(consumer) return cjson.decode(call('HGET', consumers, consumer) or '{"lanes":[]}').lanes end

-- A full Redis refuses a script only at its first write, and never a deletion. Consumers must be able to drain it.
local function allow_when_full() call('DEL', absent) end
