-- Give up the leader's lease.
-- Arguments: identity
-- Result: 1
--@include server
--@include lease

release_lease(ARGV[1])
return 1
