-- One bucket of quota for the whole fleet, by the rules of `Counts` in upstream/books.rs.
local books, on_their_way, replicas = KEYS[1], KEYS[2], KEYS[3]
local action, replica, about = ARGV[1], ARGV[2], cjson.decode(ARGV[3])
local limit, remaining, epoch, ends_in = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local LONGEST_CALL_MS, SAME_WINDOW_SECS = 30000, 2

local function get(field)
  return tonumber(redis.call('HGET', books, field)) or 0
end

-- Each replica's part is kept too, so that it can declare it again without counting twice.
local function spend(key, calls)
  redis.call('HINCRBY', books, 'spent:' .. key, calls)
  redis.call('HINCRBY', books, replica .. ':' .. key, calls)
end

local function send(id)
  redis.call('ZADD', on_their_way, now + LONGEST_CALL_MS, replica .. ':' .. id)
  redis.call('PEXPIRE', on_their_way, LONGEST_CALL_MS)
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
  redis.call('ZREM', on_their_way, replica .. ':' .. about.id)
  if get(replica .. ':' .. about.key) > 0 then
    spend(about.key, action == 'refund' and -1 or about.more_points)
  end
  if limit then
    correct()
  elseif action == 'charge' and get('epoch') > 0 and get('remaining') > 0 then
    redis.call('HINCRBY', books, 'remaining', -1)
  end
end

-- Gives 0 to go, -1 to ask again, the milliseconds until the window ends, or nothing to a replica that must declare.
local function reserve()
  if not is_listed(replicas, replica) then
    return false
  end
  -- A new window: start from what this replica knows.
  if redis.call('EXISTS', books) == 0 then
    record(0)
  end
  redis.call('ZREMRANGEBYSCORE', on_their_way, '-inf', now)
  local calls = redis.call('ZCARD', on_their_way)
  local over_share = about.share < 1 and get('spent:' .. about.key) >= math.max(1, math.floor(get('limit') * about.share))
  local limit_is_a_guess = get('epoch') == 0 and calls > 0
  if get('remaining') == 0 or (over_share and not limit_is_a_guess) then
    return math.max(1, redis.call('PTTL', books))
  elseif get('remaining') <= calls or over_share then
    return -1
  end
  spend(about.key, 1)
  send(about.id)
  return 0
end

local function declare()
  for _, call in ipairs(redis.call('ZRANGE', on_their_way, 0, -1)) do
    if call:sub(1, #replica) == replica then
      redis.call('ZREM', on_their_way, call)
    end
  end
  for _, id in ipairs(about.calls) do
    send(id)
  end
  if about.is_confirmed then
    correct()
  elseif redis.call('EXISTS', books) == 0 then
    record(0)
  end
  for key, calls in pairs(about.spent) do
    spend(key, calls - get(replica .. ':' .. key))
  end
end

return (({ reserve = reserve, declare = declare })[action] or close)()
