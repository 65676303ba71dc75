"""`robin dead`, `robin retries` and `robin scheduled`."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from robin.cli import entries, flags, output
from robin.cli.loading import load_client
from robin.data.entries import Entry
from robin.data.sets import JobSet
from robin.model.text import printable, quoted, unknown

_FILTERS = ("queue", "name", "error_class")
_filters = flags.all_of(
    click.option("--queue", metavar="QUEUE", help="Only this queue's jobs."),
    click.option("--name", metavar="JOB", help="Only the jobs of this name."),
    click.option("--error-class", metavar="CLASS", help="Only those that failed with this, such as ValueError."),
)
_choice = flags.all_of(
    click.argument("jids", nargs=-1, metavar="[JID]..."),
    click.option("--all", "everything", is_flag=True, help="Every job."),
    _filters,
)


def _group(kind: str, title: str) -> click.Group:
    group = click.Group(kind, help=f"See, retry and delete the jobs in {title}.")
    named = click.option("--set", "set_name", metavar="NAME", help="A named dead set.")
    common = flags.all_of(*[named] * (kind == "dead"), output.as_json, flags.of_client)

    def jobs_in(given: dict[str, Any]) -> JobSet:
        name, wanted = given.pop("set_name", None), {each: given.pop(each, None) for each in _FILTERS}
        app = load_client(given)
        if name is not None and name not in app.dead_sets:
            raise click.ClickException(
                unknown("dead set", name, ["(none)", *map(printable, app.dead_sets)][bool(app.dead_sets) :])
            )
        jobs: JobSet = getattr(app, kind) if name is None else app.dead_sets[name]
        return jobs.filter(**wanted) if any(each is not None for each in wanted.values()) else jobs

    def find(jobs: JobSet, jids: Sequence[str]) -> list[Entry]:
        """All of them, or an error before anything has changed."""
        found = {jid: jobs.find(jid) for jid in jids}
        for jid in (jid for jid, entry in found.items() if entry is None):
            raise click.ClickException(f"There is no job {quoted(jid)} in {title}.")
        return list(filter(None, found.values()))

    def change(
        jids: Sequence[str], given: dict[str, Any], one: Callable[[Entry], bool], many: Callable[[JobSet], int]
    ) -> int:
        everything, filtered = given.pop("everything"), any(given[each] is not None for each in _FILTERS)
        if bool(jids) == (everything or filtered):
            raise click.UsageError("Say which jobs: give their jids, or else --all or a filter.")
        return sum(map(one, find(jobs_in(given), jids))) if jids else many(jobs_in(given))

    @group.command("list", help=f"Show the jobs in {title}, from the earliest.")
    @_filters
    @entries.search
    @entries.limit
    @common
    def list_jobs(search: str, limit: int, as_json: bool, **given: Any) -> None:
        entries.show_list(jobs_in(given).scan(search), limit, as_json)

    @group.command()
    @click.argument("jid")
    @common
    def show(jid: str, as_json: bool, **given: Any) -> None:
        """Show one job, with its traceback if that was kept."""
        entries.show_one(find(jobs_in(given), [jid])[0], as_json)

    @group.command()
    @_choice
    @click.option(
        "--spread", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Spread many over this time."
    )
    @common
    def retry(jids: Sequence[str], spread: float, as_json: bool, **given: Any) -> None:
        """Queue jobs now."""

        def many(jobs: JobSet) -> int:
            with output.progress("Queueing", len(jobs)) as progress:
                return jobs.retry_all(spread, progress=progress)

        count = change(jids, given, Entry.retry, many)
        output.say(as_json, f"Queued {output.jobs(count)}.", retried=count)

    @group.command()
    @_choice
    @output.yes
    @common
    def delete(jids: Sequence[str], yes: bool, as_json: bool, **given: Any) -> None:
        """Delete jobs."""

        def many(jobs: JobSet) -> int:
            output.confirm(f"Delete {output.jobs(total := len(jobs))} from {title}?", yes)
            with output.progress("Deleting", total) as progress:
                return jobs.clear(progress=progress)

        count = change(jids, given, Entry.delete, many)
        output.say(as_json, f"Deleted {output.jobs(count)}.", deleted=count)

    return group


dead = _group("dead", "the dead set")
retries = _group("retries", "the retry set")
scheduled = _group("scheduled", "the schedule")
