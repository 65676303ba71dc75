-- Give up the leader's lease, if this process holds it.
-- Arguments: identity
-- Result: 1
--@include allow_oom
--@include lease

release_lease(ARGV[1])
return 1
