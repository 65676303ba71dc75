-- Make cron entries known, and read where they stand.
-- Arguments: 1 if this is the server's first call, then for each entry its version and its JSON
-- Result: {Redis's time, for each {the moment after which its ticks are unclaimed, 1 if it is paused}}
--@include server
--@include cron

-- Whether another version of the entry came after this one. If so, this is a rollback, and it is new again.
local function was_replaced(version, since)
  for _, other in ipairs(redis.call('HKEYS', key.cron)) do
    if name_of(other) == name_of(version) and tonumber(read_version(other) or 0) > tonumber(since) then return true end
  end
end

local states = {}
for at = 2, #ARGV, 2 do
  local version, described = ARGV[at], ARGV[at + 1]
  local since, absent, known = read_version(version)
  -- The few seconds are for a tick that its other servers, in the middle of a deploy, have yet to claim.
  if since and ARGV[1] == '1' and was_replaced(version, since) then
    since, known = as_seconds(math.max(since, now() - 3)), nil
  end
  since = since or as_seconds(now())
  if absent ~= '0' or known ~= described then redis.call('HSET', key.cron, version, since .. ' 0 ' .. described) end
  local name = name_of(version)
  states[#states + 1] = {as_seconds(math.max(since, last_tick(name))), redis.call('SISMEMBER', key.cron_paused, name)}
end
return {as_seconds(now()), states}
