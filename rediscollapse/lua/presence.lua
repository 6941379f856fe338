-- Notes that a fleet is using its namespace, and says whether a mismatched process is too: a process with another secret, or in
-- another Redis database.
local presenceKey = KEYS[1]
local fleet, channel = ARGV[2], ARGV[3]
local receivedID = ARGV[4]           -- a database's id that the caller has received on channel, or nothing
local isFirst = ARGV[5] == '1'       -- the caller has just started
local evictedFor = tonumber(ARGV[6]) -- the caller has evicted everything since the mismatched process that was seen at this time

local IDLE = 600e6          -- how long the key outlasts its last use
local GONE_AFTER = 1.5e6    -- each process calls four times a second
local PUBLISH_EVERY = 0.2e6 -- however many processes there are

redis.call('PEXPIRE', presenceKey, millis(IDLE)) -- a full server lets a script write on after this
local databaseID, lastFleet, calledAt, publishedAt, mismatchAt, mustEvict =
  string.match(text(presenceKey), '^(%x+) (%x+) (%d+) (%d+) (%d+) ([01])$')
databaseID = databaseID or randomID()
mustEvict = tonumber(mustEvict or 0)

-- past reads a stored time. One in the future means that the clock was set back.
local function past(time)
  return math.min(tonumber(time or 0), now)
end
calledAt, publishedAt, mismatchAt = past(calledAt), past(publishedAt), past(mismatchAt)

if receivedID ~= '' and receivedID ~= databaseID then
  mismatchAt, mustEvict = now, 1
elseif lastFleet and lastFleet ~= fleet then
  mismatchAt, mustEvict = math.max(mismatchAt, calledAt), 1
elseif mismatchAt > 0 and evictedFor == mismatchAt then
  mustEvict = 0
end

if now - publishedAt >= PUBLISH_EVERY then
  publishedAt = now
  local subscribers = redis.pcall('PUBLISH', channel, databaseID)
  -- No process is using this database, so the subscribers are probably mismatched processes. The caller will receive their id in a
  -- moment, and must not use the results that were left here in the meantime.
  if isFirst and now - calledAt > GONE_AFTER and type(subscribers) == 'number' and subscribers > 0 then
    mismatchAt, mustEvict = math.max(mismatchAt, 1), 1
  end
end

local state = string.format('%s %s %.0f %.0f %.0f %d', databaseID, fleet, now, publishedAt, mismatchAt, mustEvict)
redis.call('SET', presenceKey, state, 'PX', millis(IDLE))
return {databaseID, mismatchAt, now - mismatchAt < GONE_AFTER and 1 or 0, mustEvict}
