-- Makes the next operation of evictions.lua begin a new epoch, which evicts everything. To that script this head
-- looks like one that another server wrote long ago.
return redis.call('SET', KEYS[1], '0 0 0 0 0 0', 'PX', 600000)
