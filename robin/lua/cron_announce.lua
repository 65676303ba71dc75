-- Make cron entries known, and read where they stand.
-- Arguments: for each, its version and its JSON
-- Result: {Redis's time, for each {the moment after which its ticks are unclaimed, 1 if it is paused}}
--@include server
--@include cron

local states = {}
for at = 1, #ARGV, 2 do
  local version, described = ARGV[at], ARGV[at + 1]
  local since, absent, known = read_version(version)
  since = since or as_seconds(now())
  if absent ~= '0' or known ~= described then redis.call('HSET', key.cron, version, since .. ' 0 ' .. described) end
  local name = name_of(version)
  states[#states + 1] = {as_seconds(math.max(since, last_tick(name))), redis.call('SISMEMBER', key.cron_paused, name)}
end
return {as_seconds(now()), states}
