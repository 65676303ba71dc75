-- Redis can't remove many entries from the middle of a list in linear time. So remove_matching.lua pops them all, and
-- keeps those that stay in a second list, the *filtered* list, which it finally renames to the first. Until then the
-- lane is split over both lists, and the filtered one is its front.

-- The key of the list from which the lane's next job comes. `list` is the lane's own key.
local function front_list(list)
  return redis.call('EXISTS', key.filtered .. list) == 1 and key.filtered .. list or list
end
