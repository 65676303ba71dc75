-- Reading a job, and putting a timestamp in it. cjson would round its numbers, so a job is never re-encoded.
--@include time

-- The job as a table, or nil if it is not a JSON object with a class.
local function decode(job)
  local ok, fields = pcall(cjson.decode, job)
  return ok and type(fields) == 'table' and type(fields.class) == 'string' and fields or nil
end

-- The decoded job, if it has the field `name`. A search costs far less than decoding, and most jobs fail it.
local search, labels = string.find, {}
local function decode_with(job, name)
  labels[name] = labels[name] or name .. '":'
  local fields = search(job, labels[name], 1, true) and decode(job)
  return fields and fields[name] ~= nil and fields or nil
end

-- Set the top-level field `name` to `ms`. `fields` is the decoded job.
local function stamp(job, fields, name, ms)
  local label = '"' .. name .. '":'
  -- Sidekiq before 8 keeps its times in seconds, and would misread a job of its own that had any other.
  if type(fields.created_at) == 'number' and fields.created_at < 1e11 then ms = ms:sub(1, -4) .. '.' .. ms:sub(-3) end
  if fields[name] == nil then
    local brace = #job
    while string.byte(job, brace) ~= 125 do brace = brace - 1 end
    return string.sub(job, 1, brace - 1) .. ',' .. label .. ms .. '}'
  end
  local first = string.find(job, label, 1, true)
  local last, later = first, first
  while later do
    last, later = later, string.find(job, label, later + 1, true)
  end
  -- The arguments may have a key of the same name. The job's own is the only one, or stands in its last braces.
  if not first or (last ~= first and not string.find(job, '^[^{}]*}%s*$', last)) then return job end
  local _, value_end = string.find(job, '^%s*[-+.%deE]+', last + #label)
  if not value_end then return job end
  return string.sub(job, 1, last - 1) .. label .. ms .. string.sub(job, value_end + 1)
end

-- The field under which a job's recoveries are counted.
local function recovery_id(fields)
  return type(fields.jid) == 'string' and fields.jid or cjson.encode({fields.class, fields.args})
end
