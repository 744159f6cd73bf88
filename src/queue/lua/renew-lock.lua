-- Sets the expiry of a lock for its owner, and replies 0 to anyone else. An expiry of 0 deletes it.
--
-- KEYS  the lock
-- ARGV  token, time to live in ms

return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('PEXPIRE', KEYS[1], ARGV[2]) or 0
