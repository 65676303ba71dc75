-- Send a heartbeat: register a process or renew its registration, and record what it is doing.
-- Arguments: identity, milliseconds to live, 'working' or 'stopping', format version, the number of fields in its
--   record, the number of dead sets, seconds between heartbeats, then pairs: each field's name and value, each dead
--   set's name and limits, and each running job's worker and description
-- Result: {Redis's time, 1 if its previous heartbeat and its registration were both still there}
--@include allow_oom
--@include continuity
--@include key_types
--@include slices
--@include time

local identity, ttl, state, format = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local record_end = 7 + 2 * ARGV[5]
local limits_end = record_end + 2 * ARGV[6]
local process = key.process .. identity
local work = process .. ':work'

expect_type(key.registrations, 'hash')
expect_type(key.processes, 'set')
expect_type(key.continuity, 'hash')
continue_series(identity, tonumber(ARGV[7]), ttl / 1000)
local alive = redis.call('EXISTS', process)
local registered = 1 - redis.call('HSET', key.registrations, identity, state)
redis.call('SETNX', key.format, format)
redis.call('SADD', key.processes, identity)
redis.call('HSET', process, 'beat', as_seconds(now()), unpack(ARGV, 8, record_end))
redis.call('PEXPIRE', process, ttl)
call_in_slices('HSET', key.dead_sets, ARGV, record_end + 1, limits_end)
redis.call('DEL', work)
call_in_slices('HSET', work, ARGV, limits_end + 1)
redis.call('PEXPIRE', work, ttl)
return {as_seconds(now()), alive * registered}
