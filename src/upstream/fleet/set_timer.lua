-- Makes a key live for at least this long.
local timer, length = KEYS[1], tonumber(ARGV[1])
if redis.call('PTTL', timer) < length then
  redis.call('SET', timer, '', 'PX', length)
end
