"""The list of features, which is the one place where the core learns of them."""

from robin.features.batches import storage as batches
from robin.features.cron import storage as cron
from robin.features.iterable import storage as iterable
from robin.features.limiters import storage as limiters
from robin.features.profiling import storage as profiling
from robin.features.results import storage as results
from robin.features.unique import storage as unique

# Lua hooks run in this order. Batches come before uniqueness, so that a debounced job has joined its batch before
# the job that it replaces leaves it. Otherwise the batch could complete in between.
LUA_FOLDERS = (batches.LUA, unique.LUA, results.LUA, cron.LUA, limiters.LUA, iterable.LUA, profiling.LUA)
