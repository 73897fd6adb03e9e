-- Stores content within a budget of bytes, dropping the oldest content to make room. Redis's own eviction could
-- drop leases and quota instead.
local name, ages, sizes = KEYS[1], KEYS[2], KEYS[3]
local value, keep_for, budget = ARGV[1], ARGV[2], tonumber(ARGV[3])
local size = #value + 256

local function drop(stored)
  redis.call('HSET', sizes, 'total', (redis.call('HGET', sizes, 'total') or 0) - (redis.call('HGET', sizes, stored) or 0))
  redis.call('HDEL', sizes, stored)
  redis.call('ZREM', ages, stored)
  redis.call('DEL', stored)
end

if size > budget then
  return
end
drop(name)
while true do
  local oldest = redis.call('ZRANGE', ages, 0, 0)[1]
  if not oldest or redis.call('HGET', sizes, 'total') + size <= budget then
    break
  end
  drop(oldest)
end
redis.call('SET', name, value, 'PX', keep_for)
redis.call('ZADD', ages, now, name)
redis.call('HSET', sizes, name, size)
redis.call('HINCRBY', sizes, 'total', size)
