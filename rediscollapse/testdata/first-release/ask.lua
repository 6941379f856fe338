-- Answers a call with a result, a lease, a lease to wait for, or the advice to run alone. A call asks again
-- whenever it is woken, with the time and the bound that its first question got.
local channel, unwanted = ARGV[2], ARGV[3]
local leaseTime, maxAge, maxFlightAge = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local first = ARGV[7] == '0'
local asked = first and now or tonumber(ARGV[7])
local after = tonumber(ARGV[8])
local fresh = asked - ARGV[9]    -- a lease granted after this is new enough
local blocks = asked - ARGV[10]  -- one that is not, but was granted after this, is waited out

local live, records = load()

-- Each overdue lease doubles the age allowed to the next, so that a blocked table gets few executions.
for _, lease in ipairs(live) do
  lease.overdue = now - lease.granted >= maxFlightAge
  if lease.overdue then
    maxFlightAge = maxFlightAge * 2
  end
end

if first then
  after = now
  for _, lease in ipairs(live) do
    if lease.granted > fresh and not lease.overdue then
      after = lease.granted - 1
      break
    end
  end
end

local function reply(verdict, lease, entry)
  return {verdict, now, after, lease and lease.granted or 0, lease and lease.expires or 0, entry or ''}
end

if records[token] then -- the client has sent this question twice
  return reply('lease', records[token])
end
if now < asked or redis.call('EXISTS', voidKey) == 1 then
  return reply('alone')
end

local header = redis.pcall('GETRANGE', resultKey, 0, 35)
if type(header) == 'string' and header ~= unwanted then
  local granted, arrived = string.match(header, '^1 (%d+) (%d+) $')
  if granted then
    granted, arrived = tonumber(granted), tonumber(arrived)
    if arrived > now then -- the clock was set back
      redis.call('DEL', resultKey)
    elseif not first and granted > after or granted > fresh and now - arrived < maxAge then
      return reply('result', nil, redis.call('GET', resultKey))
    end
  end
end

local failed = records.failed
if records.declined or failed and failed.granted > after and failed.expires > asked then
  return reply('alone')
end

local awaited
for _, lease in ipairs(live) do
  if lease.granted > after then
    awaited = lease
    break
  elseif lease.granted > blocks and not lease.overdue then
    awaited = lease
  end
end
if awaited then
  redis.call('SADD', waitersKey, channel)
  keep(waitersKey, awaited.expires - now + leaseTime)
  return reply('wait', awaited)
end

record(token, now, now + leaseTime, leaseTime)
return reply('lease', {granted = now, expires = now + leaseTime})
