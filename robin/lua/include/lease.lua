-- End the leader's lease, if this process holds it. The term number stays, so that the next leader's is higher.
local function release_lease(identity)
  if redis.call('HGET', key.leader, 'holder') == identity then
    redis.call('HDEL', key.leader, 'holder', 'deadline')
  end
end
