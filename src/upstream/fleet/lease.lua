-- Holders and waiters stand in one line, in order of arrival. The first few hold the leases.
local line, expiries = KEYS[1], KEYS[2]
local action, lifetime = ARGV[1], tonumber(ARGV[2])

local function remove(id)
  redis.call('ZREM', line, id)
  redis.call('ZREM', expiries, id)
end

for _, id in ipairs(redis.call('ZRANGEBYSCORE', expiries, '-inf', now)) do
  remove(id)
end
for i = 3, #ARGV do
  local id = ARGV[i]
  if action == 'leave' then
    remove(id)
  elseif action == 'renew' then
    redis.call('ZADD', expiries, 'XX', now + lifetime, id)
  else
    -- A lease taken during an outage is restored at the front, because its call is already running.
    redis.call('ZADD', line, 'NX', action == 'restore' and 0 or now, id)
    redis.call('ZADD', expiries, now + lifetime, id)
  end
end
redis.call('PEXPIRE', line, lifetime)
redis.call('PEXPIRE', expiries, lifetime)
return redis.call('ZRANK', line, ARGV[3])
