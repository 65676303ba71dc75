-- Register a process, or renew its registration, and record what it is doing.
-- Arguments: identity, milliseconds to live, 'working' or 'stopping', format version, size of its record,
--   number of dead sets, then the record's names and values, each dead set's name and limits,
--   and each running job's worker and description
-- Result: {Redis's time, 1 if its heartbeat and registration were both still there}
local identity, ttl, state, format = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local record_end = 6 + 2 * ARGV[5]
local limits_end = record_end + 2 * ARGV[6]
--@include server
--@include slices
--@include time
--@include types
local process = key.process .. identity
local work = process .. ':work'

expect(key.holders, 'hash')
expect(key.processes, 'set')
local alive = redis.call('EXISTS', process)
local registered = 1 - redis.call('HSET', key.holders, identity, state)
redis.call('SETNX', key.format, format)
redis.call('SADD', key.processes, identity)
redis.call('HSET', process, 'beat', as_seconds(now()), unpack(ARGV, 7, record_end))
redis.call('PEXPIRE', process, ttl)
sliced('HSET', key.dead_sets, ARGV, record_end + 1, limits_end)
redis.call('DEL', work)
sliced('HSET', work, ARGV, limits_end + 1)
redis.call('PEXPIRE', work, ttl)
return {as_seconds(now()), alive * registered}
