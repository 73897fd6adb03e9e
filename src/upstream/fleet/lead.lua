-- Makes this replica the leader, unless another is that is still present.
local leader, replicas = KEYS[1], KEYS[2]
local replica, keep_for = ARGV[1], ARGV[2]
local holder = redis.call('GET', leader)
if holder and holder ~= replica and is_listed(replicas, holder) then
  return 0
end
redis.call('SET', leader, replica, 'PX', keep_for)
return 1
