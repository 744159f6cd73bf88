-- One step of a scan for the names of waiting lists. As a script it reaches the Cluster node that has them.
--
-- KEYS  absent
-- ARGV  cursor, pattern

return redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', 5000, 'TYPE', 'list')
