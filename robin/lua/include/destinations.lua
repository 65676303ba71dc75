--@include key_types

-- Check the type of each key that a move to a queue, the schedule, the retry set or a dead set may write.
local destinations_checked = false
local function check_destinations()
  if destinations_checked then return end
  for _, set in ipairs({key.retry, key.schedule, key.dead, key.lanes, key.cancelled_jids}) do
    expect_type(set, 'zset')
  end
  for _, hash in ipairs({key.recoveries, key.dead_sets}) do expect_type(hash, 'hash') end
  expect_type(key.queues, 'set')
  destinations_checked = true
end
