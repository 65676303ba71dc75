-- Cancel jobs by jid, except those that are known to have finished.
-- Arguments: the jids
-- Result: 1
--@include allow_oom
--@include hooks
--@include mark_cancelled

for _, jid in ipairs(ARGV) do
  if not run_hooks('cancel_requested', nil, {jid = jid}) then mark_cancelled(jid) end
end
return 1
