-- Succeeds if the server can write.
return redis.call('SET', voidKey, '', 'PX', 1)
