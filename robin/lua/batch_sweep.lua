-- End the holds of creators that have died, and take expired batches out of the listings.
-- Arguments: none
-- Result: {the bids that were abandoned, 1 if there may be more to do}
--@include server
--@include on_enter
local MOST = 500

local function due(set)
  return redis.call('ZRANGEBYSCORE', set, '-inf', '(' .. as_seconds(now()), 'LIMIT', 0, MOST)
end

local lapsed, expired, abandoned = due(key.batch_holds), due(key.batch_expiries), {}
if #lapsed > 0 then expect_places() end
for _, entry in ipairs(expired) do
  local bid, tags = string.match(entry, '^(%x+)(.*)$')
  redis.call('UNLINK', batch_keys(bid))
  redis.call('ZREM', key.batch_expiries, entry)
  redis.call('ZREM', key.batches, bid)
  for tag in string.gmatch(tags, '[^\n]+') do redis.call('ZREM', key.batch_tag .. tag, bid) end
end
for _, hold in ipairs(lapsed) do
  if release_hold(hold, true) then abandoned[#abandoned + 1] = string.match(hold, '^%S+') end
end
return {abandoned, math.max(#lapsed, #expired) == MOST and 1 or 0}
