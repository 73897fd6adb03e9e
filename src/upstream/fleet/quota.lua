-- One bucket of quota for the whole fleet, by the rules of `Books` in upstream/quota.rs.
local books, on_their_way = KEYS[1], KEYS[2]
local action, id, caller, share = ARGV[1], ARGV[2], 'spent:' .. ARGV[3], tonumber(ARGV[4])
local limit, remaining, epoch, ends_in = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local LONGEST_CALL_MS, SAME_WINDOW_SECS = 30000, 2

local function get(field)
  return tonumber(redis.call('HGET', books, field)) or 0
end

local function record(confirmed)
  redis.call('HSET', books, 'limit', limit, 'remaining', remaining, 'epoch', epoch, 'confirmed', confirmed)
  redis.call('PEXPIRE', books, ends_in)
end

local function correct()
  if epoch + SAME_WINDOW_SECS < get('epoch') and remaining > 0 then
    return
  end
  local is_new_window = epoch > get('epoch') + SAME_WINDOW_SECS
  if is_new_window and get('confirmed') == 1 then
    redis.call('DEL', books)
  elseif not is_new_window and limit == get('limit') then
    remaining = math.min(remaining, get('remaining'))
  end
  record(1)
end

local function close()
  redis.call('ZREM', on_their_way, id)
  if action == 'refund' and get(caller) > 0 then
    redis.call('HINCRBY', books, caller, -1)
  end
  if limit then
    correct()
  elseif action == 'charge' and get('epoch') > 0 and get('remaining') > 0 then
    redis.call('HINCRBY', books, 'remaining', -1)
  end
end

-- Gives 0 to go, -1 to ask again, or the milliseconds until the window ends.
local function reserve()
  -- A new window, or a Redis that has lost its data: start from what this replica knows.
  if redis.call('EXISTS', books) == 0 then
    record(0)
  end
  redis.call('ZREMRANGEBYSCORE', on_their_way, '-inf', now)
  local calls = redis.call('ZCARD', on_their_way)
  local over_share = share < 1 and get(caller) >= math.max(1, math.floor(get('limit') * share))
  local limit_is_a_guess = get('epoch') == 0 and calls > 0
  if get('remaining') == 0 or (over_share and not limit_is_a_guess) then
    return math.max(1, redis.call('PTTL', books))
  elseif get('remaining') <= calls or over_share then
    return -1
  end
  redis.call('HINCRBY', books, caller, 1)
  redis.call('ZADD', on_their_way, now + LONGEST_CALL_MS, id)
  redis.call('PEXPIRE', on_their_way, LONGEST_CALL_MS)
  return 0
end

return (action == 'reserve' and reserve or close)()
