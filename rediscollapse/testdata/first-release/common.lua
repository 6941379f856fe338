-- The start of every script. Times are in microseconds, on this server's clock.
local leasesKey, waitersKey, resultKey, voidKey = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local token = ARGV[1]

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local function millis(micros)
  return string.format('%.0f', math.ceil(micros / 1000))
end

-- keep makes a key last for at least this long.
local function keep(key, micros)
  if redis.call('PTTL', key) * 1000 < micros then
    redis.call('PEXPIRE', key, millis(micros))
  end
end

-- Each field of the leases hash holds two times: when a lease was granted and when it expires. The field's
-- name is the owner's token, or 'failed' or 'declined' for the last lease that ended so.
local function record(field, granted, expires, keepFor)
  redis.call('HSET', leasesKey, field, string.format('%.0f %.0f', granted, expires))
  keep(leasesKey, keepFor)
end

-- load returns the live leases, oldest first, and all the records by field.
local function load()
  local live, records = {}, {}
  local hash = redis.call('HGETALL', leasesKey)
  for i = 1, #hash, 2 do
    local field = hash[i]
    local granted, expires = string.match(hash[i + 1], '^(%d+) (%d+)$')
    local r = {field = field, granted = tonumber(granted or ''), expires = tonumber(expires or '')}
    -- A grant in the future means that the clock was set back, and then its age is unknown.
    if not granted or r.granted > now or r.expires <= now and field ~= 'failed' then
      redis.call('HDEL', leasesKey, field)
    else
      records[field] = r
      if field ~= 'failed' and field ~= 'declined' then
        live[#live + 1] = r
      end
    end
  end
  table.sort(live, function(a, b) return a.granted < b.granted end)
  return live, records
end

