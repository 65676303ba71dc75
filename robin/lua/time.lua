-- Arguments: none
-- Result: Redis's time
--@include time

return as_seconds(now())
