-- Replies with why the server refuses writes, or "", and its INFO, or "" where that is not allowed.
-- As a script it reaches the Cluster node that has the queues.
--
-- KEYS  absent

local refusal, info = (redis.pcall('SET', KEYS[1], '', 'XX') or {}).err or '', redis.pcall('INFO')
return { refusal, type(info) == 'string' and info or '' }
