-- The log of what was forgotten. Its three operations share a script, so that polling keeps that loaded for writes.
--
-- A position is an epoch of 16 characters and a count of 16 digits. Each forget adds one to the count, and a new epoch
-- begins whenever a forget may have been lost.
local headKey, logKey = KEYS[1], KEYS[2] -- the keys of names follow, or a poll's own key
local operation, received, sent = ARGV[2], ARGV[3], ARGV[4]

local IDLE = 600e6          -- how long the head and the log outlast their last use
local LOG_BYTES = 12 * 2^20 -- enough for a million names at once
local OVERHEAD = 16         -- of an item in the log
local PAGE = 128            -- items in one reply
local OUTAGE = 0.75e6       -- without a poll; after less, unsent evictions still arrive within their second
local LATE = 0.4e6          -- a poll that took so long shows that a process was running, and could not get through
local CATCH_UP = 1.5e6      -- after an outage, for each process to reconnect; go-redis may redial only once a second

local epoch, count, bytes, epochBegan, usedAt, lastServer = string.match(text(headKey), '^(%x+) (%d+) (%d+) (%d+) (%d+) (%x*)$')
count, bytes = tonumber(count or 0), tonumber(bytes or 0)

-- countOf returns the count of a position in this epoch, or nil.
local function countOf(position)
  return string.sub(position, 1, 16) == epoch and tonumber(string.sub(position, 17, 32)) or nil
end
local function positionAt(n)
  return string.format('%s%016.0f', epoch, n)
end

local lasts = math.max(IDLE, redis.call('PTTL', headKey) * 1000)
if operation ~= 'check' then
  redis.call('PEXPIRE', headKey, millis(lasts)) -- a full server lets a script write on after this
end

-- The replication id changes with each restart and promotion. Where INFO is refused, the sign of those is a
-- second in which nobody polled, or a process that has seen a higher count.
local info = redis.pcall('INFO', 'replication')
local server = type(info) == 'string' and string.match(info, 'master_replid:(%x+)')
if not epoch or server and server ~= lastServer or not server and math.abs(now - usedAt) > 1e6 or
    math.max(countOf(received) or 0, countOf(sent) or 0) > count then
  count = (epoch or received ~= '') and 1 or 0 -- zero says that nothing is known ever to have been forgotten
  epoch = randomID()
  epochBegan = now
  bytes = 0
  redis.call('DEL', logKey)
end

local operations = {}

-- A name's key holds the position since which it has not been forgotten, and the time if it was forgotten there.
-- Nothing is known of a name without a key, so losing one is safe. check returns the highest count and the last time.
function operations.check(keepFor)
  local since, forgotten = 0, 0
  lasts = math.max(lasts, keepFor)
  for i = 3, #KEYS do
    local value = text(KEYS[i])
    local n = countOf(value)
    if n then
      keep(KEYS[i], tonumber(keepFor))
      forgotten = math.max(forgotten, tonumber(string.sub(value, 33)) or 0)
    else
      redis.call('SET', KEYS[i], positionAt(count), 'PX', millis(keepFor))
    end
    since = math.max(since, n or count)
  end
  return {since, forgotten}
end

-- forget makes no key for a name: no result depends on one that has none.
function operations.forget(item, channel)
  count = count + 1
  local position = positionAt(count)
  local value = string.format('%s%.0f', position, now)
  for i = 3, #KEYS do
    redis.call('SET', KEYS[i], value, 'XX', 'KEEPTTL')
  end
  bytes = (redis.call('RPUSH', logKey, item) > 1 and bytes or 0) + #item + OVERHEAD
  while bytes > LOG_BYTES do
    bytes = bytes - #redis.call('LPOP', logKey) - OVERHEAD
  end
  keep(logKey, IDLE)
  redis.pcall('PUBLISH', channel, position .. item) -- where that is refused, polling finds it
  return {}
end

-- isCatchingUp notes a poll, and reports whether an outage has just ended. Other processes may then have evictions that
-- they could not send. A new epoch needs no such wait, because it evicts everything.
local function isCatchingUp(tryingSince)
  local pollsKey = KEYS[3]
  local lastEpoch, polledAt, resumedAt, wasOutage = string.match(text(pollsKey), '^(%x+) (%d+) (%d+) ([01])$')
  if lastEpoch ~= epoch then
    resumedAt, wasOutage = 0, 0
  elseif now - polledAt > OUTAGE then
    resumedAt, wasOutage = now, 0 -- so far it may only be that no process was running
  end
  if tryingSince > 0 and now - tryingSince > LATE then
    wasOutage = 1
  end
  redis.call('SET', pollsKey, string.format('%s %.0f %.0f %d', epoch, now, resumedAt, wasOutage), 'PX', millis(lasts))
  return tonumber(wasOutage) == 1 and math.abs(now - resumedAt) < CATCH_UP
end

-- nextItems returns the items that follow received, or none if the log does not reach back so far.
local function nextItems()
  local behind = count - (countOf(received) or count)
  if behind == 0 or behind > redis.call('LLEN', logKey) then
    return {}
  end
  return redis.call('LRANGE', logKey, -behind, math.min(PAGE - behind, 0) - 1)
end

function operations.poll(tryingSince)
  return {nextItems(), isCatchingUp(tonumber(tryingSince)) and 1 or 0}
end

local values = operations[operation](ARGV[5], ARGV[6])
local head = string.format('%s %.0f %.0f %.0f %.0f %s', epoch, count, bytes, epochBegan, now, server or lastServer or '')
redis.call('SET', headKey, head, 'PX', millis(lasts))
return {positionAt(count), now, tonumber(epochBegan), server and 1 or 0, values}
