-- One bucket of quota for the whole fleet, by the rule that upstream/quota.rs states.
local books, on_their_way = KEYS[1], KEYS[2]
local action, id = ARGV[1], ARGV[2]
local limit, remaining, epoch, ends_in = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local LONGEST_CALL = 30000

local function get(field)
  return tonumber(redis.call('HGET', books, field))
end

local function record()
  redis.call('HSET', books, 'limit', limit, 'remaining', remaining, 'epoch', epoch)
  redis.call('PEXPIRE', books, ends_in)
end

if action ~= 'reserve' then
  redis.call('ZREM', on_their_way, id)
  if action == 'abandoned' and (get('epoch') or 0) > 0 and get('remaining') > 0 then
    redis.call('HINCRBY', books, 'remaining', -1)
  elseif action == 'reported' and epoch >= (get('epoch') or 0) then
    if epoch == get('epoch') and limit == get('limit') then
      remaining = math.min(remaining, get('remaining'))
    end
    record()
  end
  return
end

-- A new window, or a Redis that has lost its data: start from what this replica knows.
if not get('limit') then
  record()
end
local caller, share = 'spent:' .. ARGV[7], tonumber(ARGV[8])
redis.call('ZREMRANGEBYSCORE', on_their_way, '-inf', now)
local calls = redis.call('ZCARD', on_their_way)
local over_share = share < 1 and (get(caller) or 0) >= math.max(1, math.floor(get('limit') * share))
local limit_is_a_guess = get('epoch') == 0 and calls > 0
if get('remaining') == 0 or (over_share and not limit_is_a_guess) then
  return math.max(1, redis.call('PTTL', books))
elseif get('remaining') <= calls or over_share then
  return -1
end
redis.call('HINCRBY', books, caller, 1)
redis.call('ZADD', on_their_way, now + LONGEST_CALL, id)
redis.call('PEXPIRE', on_their_way, LONGEST_CALL)
return 0
