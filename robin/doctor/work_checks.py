"""Checks of the jobs and the server processes: unworked queues, undefined jobs and mixed versions."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import cache, partial
from itertools import islice

from robin.app import Robin, internals
from robin.data.collection import Entries
from robin.data.entries import Entry
from robin.data.stats import coverage_of
from robin.doctor.deployment import NO_APP, Deployment
from robin.doctor.findings import Finding, fault, ok, warning
from robin.errors import ConfigError
from robin.model.text import quoted, shorten
from robin.model.wording import counted, listed
from robin.store import heartbeat
from robin.store.queues import QueueState, read_all_totals
from robin.version import VERSION
from robin.worker.pools import takes

_MOST_QUEUES_REPORTED = 20
# How much of each queue or set is read, so that a huge backlog costs Redis little.
_MOST_JOBS_READ = 10_000
_MOST_BYTES_READ = 32 * 2**20


def check_queues(deployment: Deployment) -> Iterator[Finding]:
    """Report queues whose jobs no live process will take, and the app's queues that would be like that."""
    app, totals = deployment.app, read_all_totals(internals(deployment.app).store())
    now = datetime.fromtimestamp(totals.now, UTC)
    live = [process for process in app.processes if not process.is_silent(now)]
    is_worked = coverage_of(live)
    waiting = [queue for queue in totals.queues if queue.size]
    judged = (_judge_queue(deployment, is_worked, queue) for queue in waiting)
    found = sorted(filter(None, judged), key=lambda finding: finding.status != "fault")
    yield from found[:_MOST_QUEUES_REPORTED]
    if rest := found[_MOST_QUEUES_REPORTED:]:
        message = f"Nothing takes the jobs of {counted(len(rest), 'more queue')}."
        yield Finding(rest[0].status, message, "`robin queue list` shows them all.")
    options = map(internals(app).client.options_of, internals(app).registry.definitions())
    unworked = {each.queue for each in options if not is_worked(each.queue, each.priority or 0)}
    if not live:
        yield warning("No server process is running.", "Start one with `robin swarm`.")
    elif empty := sorted(unworked - {queue.name for queue in waiting}):
        yield warning(
            f"The app has jobs for queues that no process works: {listed(list(map(quoted, empty)))}.",
            "Add them to the queues of a server or a pool, before such a job is pushed.",
        )
    elif not found:
        yield ok(f"Every queue that has jobs is worked, with {counted(len(live), 'process', 'processes')} running.")


def _judge_queue(deployment: Deployment, is_worked: Callable[[str, int], bool], queue: QueueState) -> Finding | None:
    """What keeps this queue's jobs from running, if anything does."""
    holds = f"The queue {quoted(queue.name)} holds {counted(queue.size, 'job')}"
    argument = shlex.quote(shorten(queue.name, 200))
    if queue.paused:
        return warning(f"{holds}, and is paused.", f"When they should run: `robin queue resume {argument}`")
    priorities = {lane.priority for lane in queue.lanes}
    if not (unworked := sorted(each for each in priorities if not is_worked(queue.name, each))):
        return None
    what = "it" if len(unworked) == len(priorities) else f"those of priority {listed(list(map(str, unworked)))}"
    pools = [name for name, capsules in deployment.capsules.items() if takes(capsules, queue.name, unworked[0])]
    if not deployment.app.config.pools:
        remedy = f"Start a server for it, as with `robin swarm -q {argument}`"
    elif pools:
        remedy = f"Run its pool with `robin swarm --pool {pools[0]}`, and a count above 0"
    else:
        remedy = "Add it to a pool's queues"
    return fault(f"{holds}, and no process works {what}.", f"{remedy}. Or move its jobs with `robin queue move`.")


def check_jobs(deployment: Deployment) -> Iterator[Finding]:
    """Report waiting jobs that this app's servers would fetch, and can't run. Other queues may be another app's."""
    if not deployment.has_app:
        yield NO_APP
        return
    app, names, partly_read = deployment.app, Counter[str](), False
    is_ours = cache(partial(takes, deployment.all_capsules))
    sources: list[tuple[Entries, int, str | None]] = [
        (app.queues[queue.name], queue.size, queue.name)
        for queue in read_all_totals(internals(app).store()).queues
        if any(is_ours(queue.name, lane.priority) for lane in queue.lanes)
    ]
    sources += [(jobs, len(jobs), None) for jobs in (app.scheduled, app.retries)]
    for entries, size, queue in sources:
        read = 0
        for entry in _first_entries(entries):
            read += 1
            priority = entry.payload.get("priority")
            if is_ours(queue or entry.queue, priority if isinstance(priority, int) else 0):
                names[entry.name] += 1
        partly_read |= read < size
    yield from _judge_names(app, names, " Not every job of a long or changing queue was read." if partly_read else "")


def _first_entries(entries: Entries) -> Iterator[Entry]:
    bytes_read = 0
    for entry in islice(entries, _MOST_JOBS_READ):
        yield entry
        if (bytes_read := bytes_read + len(entry.raw)) >= _MOST_BYTES_READ:
            return


def _judge_names(app: Robin, names: Counter[str], note: str) -> Iterator[Finding]:
    """Judge the waiting jobs' names. An entry that is not a job has an empty one."""
    registry = internals(app).registry
    undefined = [(name, count) for name, count in names.most_common() if name and not registry.to_run(name)]
    if undefined:
        described = listed([f"{quoted(name)} ({count:,})" for name, count in undefined])
        yield fault(
            f"Jobs are waiting that the app does not define: {described}.{note}",
            "Deploy the code that defines them, add an old name to its job's aliases, or delete them. If they are "
            "another app's, name this app's queues with -q.",
        )
    else:
        yield ok(f"The app defines every job that waits for it, of {names.total() - names['']:,} read.{note}")
    if names[""]:
        yield warning(
            f"Entries that are not jobs are waiting ({names['']:,}). A server will move them to the dead set.",
            "Find the program that writes them. A job is a JSON object with a class.",
        )


def check_versions(deployment: Deployment) -> Iterator[Finding]:
    """Report stored data that is too new for this Robin, and processes that run other versions of it."""
    store = internals(deployment.app).store()
    try:
        with closing(store.connect()) as connection:
            heartbeat.check_format(store, connection)
    except ConfigError as error:
        yield fault(str(error), "Until this host has the newer Robin, its servers refuse to start.")
        return
    hosts: dict[str, set[str]] = defaultdict(set)
    for process in deployment.app.processes:
        if "state" in process.info:  # Sidekiq's processes have none, and their version is Sidekiq's
            hosts[process.info.get("version", "unknown")].add(process.hostname)
    if not hosts:
        yield ok(f"This is Robin {VERSION}, and no process runs another version.")
    elif hosts.keys() == {VERSION}:
        yield ok(f"Every process runs Robin {VERSION}, as this command does.")
    else:
        running = "; ".join(f"{quoted(version)} on {listed(sorted(hosts[version]))}" for version in sorted(hosts))
        yield warning(
            f"This is Robin {VERSION}, and processes run {running}.",
            "That is safe during an upgrade. Finish it on each host, with `robin restart`, before using a new feature.",
        )
