-- Stop the script, and have Python raise the class of that name from `robin.errors`. See store/redis/replies.py.
local function raise_error(class, message)
  error('<<' .. class .. ': ' .. message .. '>>', 0)
end
