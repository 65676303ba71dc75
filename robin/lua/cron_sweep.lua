-- Forget the cron entries that no server has had at two sweeps in a row. A pause is an operator's, so it stays.
-- Arguments: the versions that live servers have
-- Result: 1
--@include server
--@include cron

local live, named = {}, {}
for _, version in ipairs(ARGV) do live[version] = true end
for _, version in ipairs(redis.call('HKEYS', key.cron)) do
  local since, absent, described = read_version(version)
  if not since or (absent == '1' and not live[version]) then
    redis.call('HDEL', key.cron, version)
  else
    redis.call('HSET', key.cron, version, since .. (live[version] and ' 0 ' or ' 1 ') .. described)
    named[name_of(version)] = true
  end
end
for _, name in ipairs(redis.call('HKEYS', key.cron_ticks)) do
  if not named[name] then
    redis.call('HDEL', key.cron_ticks, name)
    redis.call('DEL', key.cron_history .. name)
  end
end
return 1
