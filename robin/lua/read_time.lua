-- Read Redis's clock.
-- Arguments: none
-- Result: epoch seconds
--@include time

return as_seconds(now())
