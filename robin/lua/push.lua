-- Put new jobs on their queues, or in the schedule.
-- Arguments: groups of jobs, as `pushing` describes them
-- Result: as `push_all` gives it
--@include pushing

check_pushes(1)
return push_all(1)
