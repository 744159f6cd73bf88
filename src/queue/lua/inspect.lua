-- Replies with why the server refuses writes, or "", and its INFO, or "" where that is not allowed.
-- As a script it reaches the Cluster node that has the queues.
--
-- KEYS  absent

local refusal, info = (redis.pcall('SET', KEYS[1], '', 'XX') or {}).err or '', ''
for _, section in ipairs({ 'memory', 'persistence', 'stats' }) do
  local text = redis.pcall('INFO', section)
  if type(text) ~= 'string' then break end
  info = info .. text
end
return { refusal, info }
