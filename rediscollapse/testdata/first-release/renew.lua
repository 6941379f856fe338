-- Extends a lease, and returns 0 if it is lost.
local leaseTime = tonumber(ARGV[2])

local _, records = load()
if not records[token] then
  return 0
end
record(token, records[token].granted, now + leaseTime, leaseTime)
return 1
