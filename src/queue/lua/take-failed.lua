-- Removes failed messages, and queues those that have a destination. They are addressed from the right, which new
-- failures do not move. The digest guards against another remover.
--
-- KEYS  delayed, failed
-- ARGV  a unique tombstone, then for each: index, SHA-1, destination or "", push command, new text
-- @include message

allow_when_full()
local tombstone, taken = ARGV[1], 0
for at = 2, #ARGV, 5 do
  local index, digest, key, push, replacement = unpack(ARGV, at, at + 4)
  local raw = call('LINDEX', failed, index)
  if raw and redis.sha1hex(raw) == digest then
    if key ~= '' then call(push, key, replacement) end
    call('LSET', failed, index, tombstone)
    if key ~= '' then mark(raw, WAITING) end
    taken = taken + 1
  end
end
if taken > 0 then call('LREM', failed, -taken, tombstone) end
return taken
