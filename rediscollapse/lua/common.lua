-- The start of every script. Times are in microseconds, on this server's clock.
local leasesKey, waitersKey, resultKey, cancelledKey, clockKey = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local token = ARGV[1]

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local function millis(micros)
  return string.format('%.0f', math.ceil(micros / 1000))
end

-- text returns a key's value, or nothing if it is missing or of another type.
local function text(key)
  local value = redis.pcall('GET', key)
  return type(value) == 'string' and value or ''
end

-- randomID returns 16 hexadecimal digits.
local function randomID()
  return string.sub(redis.sha1hex(token .. clock[1] .. clock[2]), 1, 16)
end

-- A token ends in the time on its process's own clock when it asked. Those of the first release give 0.
local function clockOf(field)
  return string.match(field, '@(%d+)$') or '0'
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
    r.clock = tonumber(clockOf(field))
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

