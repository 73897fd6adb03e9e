-- Marks one replica as present, and counts those that are.
local replicas, id, lifetime = KEYS[1], ARGV[1], tonumber(ARGV[2])
redis.call('ZREMRANGEBYSCORE', replicas, '-inf', now)
redis.call('ZADD', replicas, now + lifetime, id)
redis.call('PEXPIRE', replicas, lifetime)
return redis.call('ZCARD', replicas)
