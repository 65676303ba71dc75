-- The lane that a decoded job belongs in, or nil if its `queue` is not a string.
local function lane_for_job(fields)
  local queue, priority = fields.queue or 'default', fields.priority
  if type(priority) ~= 'number' or priority % 1 ~= 0 or math.abs(priority) > 100 then priority = 0 end
  return type(queue) == 'string' and string.format('%d:', priority) .. queue or nil
end
