-- Answers a call with a result, a lease, a lease to wait for, or the advice to run alone. A call asks again
-- whenever it is woken, with the time and the bound that its first request got.
local channel, rejectedHeader = ARGV[2], ARGV[3]
local leaseTime, maxAge, maxFlightAge = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local first = ARGV[7] == '0'
local asked = first and now or tonumber(ARGV[7])
local after = tonumber(ARGV[8])
local askedByCaller = tonumber(ARGV[9]) -- on the caller's own clock
local testChannel = ARGV[14] == '1'

-- grantedWithin makes a test of whether a lease was granted after some moment. Any one clock may have been set back, so
-- this server's, the processes' own, and the highest time that this server may have shown by then must agree.
local function grantedWithin(ago, highest)
  return function(lease)
    return lease.granted > asked - ago and lease.clock > askedByCaller - ago and lease.granted > tonumber(highest)
  end
end
local fresh = grantedWithin(ARGV[10], ARGV[11])
local worthWaitingOut = grantedWithin(ARGV[12], ARGV[13]) -- applies to a lease that is not fresh

-- loadResult returns what is known of the stored result, or nil.
local function loadResult()
  local header = redis.pcall('GETRANGE', resultKey, 0, 35)
  local granted, arrived = string.match(type(header) == 'string' and header or '', '^[12] (%d+) (%d+) $')
  if not granted then
    return nil
  end
  if math.max(granted, arrived) > now then -- the clock was set back
    redis.call('DEL', resultKey)
    return nil
  end
  local mark = redis.pcall('GET', clockKey)
  local clock = type(mark) == 'string' and string.match(mark, '^' .. header .. '(%d+)$') or 0
  return {header = header, granted = tonumber(granted), arrived = tonumber(arrived), clock = tonumber(clock)}
end

local live, records = load()

-- Each overdue lease doubles the age allowed to the next, so that a blocked table gets few executions.
for _, lease in ipairs(live) do
  lease.overdue = now - lease.granted >= maxFlightAge
  if lease.overdue then
    maxFlightAge = maxFlightAge * 2
  end
end

local result = loadResult()

if first then
  after = now
  for _, lease in ipairs(live) do
    if not fresh(lease) then -- after a step of the clock, it may follow a fresh one
      after = math.max(after, lease.granted)
    elseif not lease.overdue then
      after = math.min(after, lease.granted - 1)
    end
  end
  if result and not fresh(result) then
    after = math.max(after, result.granted)
  end
end

local function reply(verdict, lease, entry, refused)
  lease = lease or {}
  return {verdict, now, after, lease.granted or 0, lease.expires or 0, entry or '', lease.clock or 0, refused and 1 or 0}
end

if records[token] then -- the client has sent this request twice
  return reply('lease', records[token])
end
if now < asked or redis.call('EXISTS', cancelledKey) == 1 then
  return reply('alone')
end

if result and result.header ~= rejectedHeader then
  if not first and result.granted > after or fresh(result) and now - result.arrived < maxAge then
    return reply('result', result, redis.call('GET', resultKey))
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
  elseif worthWaitingOut(lease) and not lease.overdue then
    awaited = lease
  end
end
if awaited then
  redis.call('SADD', waitersKey, channel)
  keep(waitersKey, awaited.expires - now + leaseTime)
  return reply('wait', awaited, nil, testChannel and type(redis.pcall('PUBLISH', channel, '')) == 'table')
end

record(token, now, now + leaseTime, leaseTime)
return reply('lease', {granted = now, expires = now + leaseTime})
