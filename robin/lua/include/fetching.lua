-- What both scripts that fetch jobs do with the ones that they pop.
--@include slices

-- A job's size is known only after it is popped, and one that is over max bytes must be pushed back. So a lane's *pop
-- size*, the jobs to pop at once, starts at 1 and grows while they are small. The caller keeps it for the next fetch.
local MAX_POP_SIZE, POP_SIZE_GROWTH = 100, 10

-- The pop size after a pop of `count` jobs, which left `bytes_left` of the `bytes_before` that the fetch could take.
local function next_pop_size(pop_size, count, bytes_before, bytes_left)
  local fitting = math.floor(bytes_left * count / (bytes_before - bytes_left + 1))
  return math.max(1, math.min(math.max(pop_size, POP_SIZE_GROWTH * count), fitting, MAX_POP_SIZE))
end

-- Returns a function that adds a lane's jobs to an in-flight hash, with ids that count up from `first_number`.
-- An id is '<capsule>.<number>:<lane>'. Formatting each number would be a fifth of a job's cost here, so only its tens
-- are formatted, in `head`. Numbers must be 10 or more.
local DIGITS = {[0] = '0', '1', '2', '3', '4', '5', '6', '7', '8', '9'}
local function inflight_adder(inflight, prefix, first_number)
  local tens, digit = math.floor(first_number / 10), first_number % 10
  local head, entries = prefix .. tens, {}
  return function(lane, jobs)
    local tail = ':' .. lane
    for i = 1, #jobs do
      entries[2 * i - 1], entries[2 * i] = head .. DIGITS[digit] .. tail, jobs[i]
      digit = digit + 1
      if digit == 10 then
        tens, digit = tens + 1, 0
        head = prefix .. tens
      end
    end
    call_in_slices('HSET', inflight, entries, 1, 2 * #jobs)
  end
end
