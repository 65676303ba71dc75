-- Redis does not roll back a script that fails half-way, so scripts check the types of their keys before they write.
--@include errors

-- Returns whether the key has the wanted type or does not exist, and the type that it has.
local function has_type(name, wanted)
  local found = redis.call('TYPE', name).ok
  return found == wanted or found == 'none', found
end

local function expect_type(name, wanted)
  local ok, found = has_type(name, wanted)
  if not ok then
    raise_error('RedisRefused', 'the key "' .. name .. '" holds a ' .. found .. ' where Robin keeps a ' .. wanted ..
      '. Rename that key, or choose another key_prefix.')
  end
end
