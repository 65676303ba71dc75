-- Returns the job's bytes with the top-level field `name` set to the time `ms`, and every other byte unchanged.
local function with_timestamp(job, fields, name, ms)
  local label = '"' .. name .. '":'
  -- Sidekiq before version 8 keeps times in seconds, and would misread milliseconds in one of its own jobs.
  if type(fields.created_at) == 'number' and fields.created_at < 1e11 then ms = ms:sub(1, -4) .. '.' .. ms:sub(-3) end
  if fields[name] == nil then
    local brace = #job
    while string.byte(job, brace) ~= 125 do brace = brace - 1 end -- 125 is '}'
    return string.sub(job, 1, brace - 1) .. ',' .. label .. ms .. '}'
  end
  local first = string.find(job, label, 1, true)
  local last, later = first, first
  while later do
    last, later = later, string.find(job, label, later + 1, true)
  end
  -- The arguments may hold a key of the same name. A match is certainly the job's own field only if it is the only
  -- match, or if no other object opens or closes after it. When in doubt, the job is left as it is.
  if not first or (last ~= first and not string.find(job, '^[^{}]*}%s*$', last)) then return job end
  local _, value_end = string.find(job, '^%s*[-+.%deE]+', last + #label)
  if not value_end then return job end
  return string.sub(job, 1, last - 1) .. label .. ms .. string.sub(job, value_end + 1)
end
