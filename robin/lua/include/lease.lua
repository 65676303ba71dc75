-- End a process's lease, if it has it. The term stays, for the next leader to count on from.
local function release_lease(identity)
  if redis.call('HGET', key.leader, 'holder') == identity then
    redis.call('HDEL', key.leader, 'holder', 'deadline')
  end
end
