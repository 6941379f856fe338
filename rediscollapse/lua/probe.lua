-- Succeeds if the server can write to these keys. It is given two, because a cluster runs a script with one key even
-- while the slot migrates, when the other scripts fail.
return redis.call('SET', KEYS[1], '', 'PX', 1)
