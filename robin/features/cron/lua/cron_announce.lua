-- Register a server's cron entries, and read the state of each.
-- Arguments: 1 if this is the server's first call, a digest of its entries' versions, the longest gap in seconds that
--   does not end a watch, then for each entry its version and its JSON
-- Result: {Redis's time, since when servers with these entries have been calling this with no longer gap,
--   for each entry {the time after which its ticks are unclaimed, 1 if it is paused}}
--@include allow_oom
--@include cron_entries
--@include time

-- Whether another version of the entry was announced later. If so, this deploy is a rollback, and counts as new.
local function was_replaced(version, since)
  for _, other in ipairs(redis.call('HKEYS', key.cron)) do
    if name_of(other) == name_of(version) and tonumber(read_version(other) or 0) > tonumber(since) then return true end
  end
end

local watched_since, last_at = string.match(redis.call('HGET', key.cron_watch, ARGV[2]) or '', '^(%S+) (%S+)$')
if not last_at or math.abs(now() - last_at) > tonumber(ARGV[3]) then watched_since = as_seconds(now()) end
redis.call('HSET', key.cron_watch, ARGV[2], watched_since .. ' ' .. as_seconds(now()))
redis.call('EXPIRE', key.cron_watch, 60)

local states = {}
for at = 4, #ARGV, 2 do
  local version, json = ARGV[at], ARGV[at + 1]
  local since, absent, stored_json = read_version(version)
  -- Going back 3 seconds covers a tick that this version's other servers, in mid-deploy, have not claimed yet.
  if since and ARGV[1] == '1' and was_replaced(version, since) then
    since, stored_json = as_seconds(math.max(since, now() - 3)), nil
  end
  since = since or as_seconds(now())
  if absent ~= '0' or stored_json ~= json then redis.call('HSET', key.cron, version, since .. ' 0 ' .. json) end
  local name = name_of(version)
  states[#states + 1] = {as_seconds(math.max(since, last_tick(name))), redis.call('SISMEMBER', key.cron_paused, name)}
end
return {as_seconds(now()), watched_since, states}
