-- Ends a lease and wakes the processes that wait. It returns 1 if it needs the result that was offered.
local queryID, how, entry = ARGV[2], ARGV[3], ARGV[6]
local linger = tonumber(ARGV[4])  -- how long a waiter may take to ask again
local keepFor = tonumber(ARGV[5]) -- how long the outcome is of use to later calls

if how == 'cancel' then -- the request that asks for this lease, or a retry of it, may still be on its way
  redis.pcall('SET', cancelledKey, '', 'PX', millis(keepFor))
end

local live, records = load()
local mine = records[token]
if not mine then
  return 0
end

local waiters = redis.call('SMEMBERS', waitersKey)
if how == 'offer' and #waiters > 0 then
  return 1
end

local outcome = 0
if how == 'publish' and (#waiters > 0 or keepFor > 0) then
  -- The result that this one replaces may have been promised for longer.
  local lasts = math.max(keepFor, #waiters > 0 and linger or 0, redis.call('PTTL', resultKey) * 1000)
  local stored = redis.pcall('SET', resultKey, entry, 'PX', millis(lasts))
  if stored.err then -- out of memory: the waiters must still be told
    how, outcome = 'fail', stored
  else
    redis.call('SET', clockKey, string.sub(entry, 1, 36) .. clockOf(token), 'PX', millis(lasts))
    -- End the older leases: their waiters take this result, and an older result must not replace it.
    for _, lease in ipairs(live) do
      if lease.granted < mine.granted then
        redis.call('HDEL', leasesKey, lease.field)
      end
    end
  end
end

-- A full server lets a script write on once it has deleted something.
redis.call('HDEL', leasesKey, token)
if how == 'fail' and #waiters > 0 then
  record('failed', mine.granted, now, linger)
elseif how == 'decline' then
  record('declined', mine.granted, now + keepFor, keepFor)
end

redis.call('DEL', waitersKey)
for _, channel in ipairs(waiters) do
  redis.pcall('PUBLISH', channel, queryID) -- where that is refused, the waiters poll
end
return outcome
