-- A script that fails half-way is not rolled back, so each checks its keys before it moves anything.
local function fits(name, wanted)
  local found = redis.call('TYPE', name).ok
  return found == wanted or found == 'none', found
end

local function expect(name, wanted)
  local ok, found = fits(name, wanted)
  if not ok then
    error('<<the key "' .. name .. '" holds a ' .. found .. ' where Robin keeps a ' .. wanted ..
      '. Rename that key, or choose another key_prefix.>>', 0)
  end
end

-- The keys that a move to a lane, a later time or a dead set may write.
local function expect_places()
  for _, set in ipairs({key.retry, key.schedule, key.dead, key.lanes, key.cancelled}) do expect(set, 'zset') end
  for _, hash in ipairs({key.recoveries, key.dead_sets}) do expect(hash, 'hash') end
  expect(key.queues, 'set')
end
