"""`robin celery import` and `export`: move a Celery app's waiting tasks into Robin, and back."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from robin.app import internals
from robin.app.features import LUA_FOLDERS
from robin.cli import flags, output
from robin.cli.loading import load_client, read_settings, reporting_app_errors
from robin.config import loading
from robin.config.loading import ExternalSettings
from robin.errors import ConfigError, StoreError
from robin.integrations.app_discovery import find_celery_app
from robin.integrations.source_files import project_names_transport
from robin.model.text import message_of, printable, quoted, unknown_name_message
from robin.model.wording import counted
from robin.store.redis.settings import StoreSettings
from robin.store.store import Store
from robin.supervisor.loaded_app import BootError

_IMPORT_POLL_GAP = 0.1
_EXPORT_POLL_GAP = 1.0
_RETRY_GAP = 1.0
_PROGRESS_GAP = 10.0

_move_options = flags.combine(
    click.option("-q", "--queue", "only_queues", multiple=True, metavar="NAME", help="[default: all]"),
    click.option("--follow", is_flag=True, help="Go on moving what arrives, until Ctrl-C or TERM."),
    click.option("--dry-run", is_flag=True, help="Say what would move, and change nothing."),
    output.json_option,
    flags.client_options,
)


@click.command("import")
@click.option("--broker", metavar="URL", envvar="CELERY_BROKER_URL", show_envvar=True, help="[default: the app's]")
@click.option("--prefix", metavar="TEXT", help="The broker's global_keyprefix. [default: the app's]")
@click.option("--sep", metavar="TEXT", help="The broker's sep. [default: the app's]")
@_move_options
def import_messages(
    broker: str | None,
    prefix: str | None,
    sep: str | None,
    only_queues: Sequence[str],
    follow: bool,
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Move waiting, ETA and unacknowledged messages from a Celery broker on Redis into Robin.

    It is safe to kill this and run it again. A message that it can't move stays in the broker, and the exit status is
    then 1.
    """
    external_settings = _settings_for_move(options, follow, dry_run)
    given = {name: value for name, value in {"global_keyprefix": prefix, "sep": sep}.items() if value is not None}
    if not (app := _app_to_import_for(external_settings)):
        if follow:
            raise ConfigError("--follow is for a real Celery app that has Robin's transport. Name one with -A.")
        raise SystemExit(_import_for_imitation(options, broker, given, only_queues, dry_run, as_json))
    from robin.integrations.kombu.moving.ends import Ends
    from robin.integrations.kombu.moving.importing import Importer

    with loading.applied(external_settings):
        ends = Ends.of(app, broker, given, needs_transport=not dry_run)
    if unknown := set(only_queues) - {*ends.queues, *ends.broker.lists_with_messages(only_queues).values()}:
        _warn_of_unknown_queues(unknown, {*ends.queues, *ends.broker.declared_queues()})
    importer = Importer(
        ends.robin,
        ends.broker,
        queues=only_queues,
        known_queues=ends.queues,
        dry_run=dry_run,
        workers_stopped=not follow,
    )

    def step() -> float:
        importer.survey_if_due()
        return 0 if importer.move_waiting() else _IMPORT_POLL_GAP

    place = f"from {ends.broker.address}"
    _follow(step, place, importer.moved, lambda: importer.left, quiet=as_json) if follow else importer.run()
    note = f"{importer.held:,} stay with Celery's workers, which are still running. Stop them, and run this again."
    _show_moved(
        place, importer.moved, importer.left, dry_run, as_json, note if importer.held else "", held=importer.held
    )
    raise SystemExit(1 if (importer.left or importer.held) and not follow else 0)


@click.command("export")
@click.option("--broker", metavar="URL", help="[default: the app's]")
@_move_options
def export_tasks(
    broker: str | None, only_queues: Sequence[str], follow: bool, dry_run: bool, as_json: bool, **options: Any
) -> None:
    """Move a Celery app's waiting and scheduled tasks out of Robin, for Celery's own worker. Stop Robin's first.

    It is safe to kill this and run it again. Dead tasks and Robin's own jobs stay.
    """
    external_settings = _settings_for_move(options, follow, dry_run)
    if not (app := _real_celery_app(external_settings)):
        raise ConfigError("This moves the tasks of a real Celery app. Name one with -A.")
    from robin.integrations.kombu.moving.ends import Ends
    from robin.integrations.kombu.moving.exporting import Exporter
    from robin.integrations.kombu.moving.importing import Importer

    with loading.applied(external_settings):
        ends = Ends.of(app, broker, {}, needs_transport=False)
    if only_queues:
        _warn_of_unknown_queues(only_queues, {*ends.queues, *ends.robin.queues})
    if not dry_run:  # what a killed import had claimed is in neither place
        Importer(ends.robin, ends.broker).finish_claimed()
    exporter = Exporter(ends.robin, ends.broker, queues=only_queues, dry_run=dry_run)

    def step() -> float:
        exporter.run()
        return _EXPORT_POLL_GAP

    place = f"to {ends.broker.address}"
    _follow(step, place, exporter.moved, lambda: exporter.left, quiet=as_json) if follow else exporter.run()
    dead = exporter.count_dead()
    note = f"Robin keeps {counted(dead, 'dead task')}. To move one, retry it, and run this again." if dead else ""
    _show_moved(place, exporter.moved, exporter.left, dry_run, as_json, note, dead=dead)
    raise SystemExit(1 if exporter.left and not follow else 0)


def _settings_for_move(options: Mapping[str, Any], follow: bool, dry_run: bool) -> ExternalSettings:
    if follow and dry_run:
        raise click.UsageError("Give --follow or --dry-run, not both.")
    return read_settings(options, server=False)


def _warn_of_unknown_queues(named: Iterable[str], known: Collection[str]) -> None:
    """This is not an error, because a sender may make the queue later."""
    for name in sorted(set(named).difference(known)):
        click.echo(printable(f"Warning: {unknown_name_message('queue', name, known)}"), err=True)


def _real_celery_app(external_settings: ExternalSettings) -> Any:
    """Return the app that a server started here would load, if it is a real Celery app. Otherwise return None."""
    with reporting_app_errors():
        return find_celery_app(external_settings)


def _app_to_import_for(external_settings: ExternalSettings) -> Any:
    """Return the real Celery app that was named, or one here that has Robin's transport. Otherwise return None."""
    if external_settings.app:
        return _real_celery_app(external_settings)
    try:
        app = _real_celery_app(external_settings)
        return app if app and "robin" in str(app.conf.broker_transport) else None
    except BootError:
        if project_names_transport():
            raise
        return None  # an import for the imitation needs no app


def _follow(
    step: Callable[[], float], place: str, moved: Counter[str], left: Callable[[], Sequence[Any]], *, quiet: bool
) -> None:
    """Call `step`, which returns how long to wait, until a signal comes. After the first, outlast Redis's outages."""
    stop, last_problem, shown_left = threading.Event(), "", 0
    for number in (signal.SIGINT, signal.SIGTERM):
        # A handler must not take the event's lock, which the code that it interrupts may hold.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())

    def say(text: str) -> None:
        if not quiet:
            click.echo(printable(text), err=True)

    gap, shown_total, next_line_at = step(), 0, 0.0
    say(f"Following: moving messages {place} as they arrive.")
    while not stop.wait(gap):
        try:
            gap, last_problem = step(), ""
        except StoreError as error:
            if (problem := message_of(error)) != last_problem:
                click.echo(printable(f"Will try again: {problem}"), err=True)
            gap, last_problem = _RETRY_GAP, problem
        for row in left()[shown_left:]:
            shown_left += 1
            say(f"Left a message in {quoted(row['key'])}: {row['why']}")
        if time.monotonic() >= next_line_at and moved.total() != shown_total:
            shown_total, next_line_at = moved.total(), time.monotonic() + _PROGRESS_GAP
            say(f"{output.format_time(datetime.now(UTC))} Moved {shown_total:,} so far.")


def _import_for_imitation(
    options: Mapping[str, Any],
    url: str | None,
    transport_options: Mapping[str, str],
    only_queues: Sequence[str],
    dry_run: bool,
    as_json: bool,
) -> int:
    """Import in the form that the imitation runs, and return the exit status."""
    from robin.integrations.celery import apps, importing, key_prefix, server_setup

    app = load_client(options)
    owners = [each for each in apps.current_apps if each._robin is app]
    prefix = transport_options.get("global_keyprefix", key_prefix.global_keyprefix(owners[0].conf) if owners else "")
    source = (
        Store(StoreSettings.of({"url": server_setup.redis_url(url)}), LUA_FOLDERS) if url else internals(app).store()
    )
    importer = importing.MessageImporter(
        app, source, dry_run=dry_run, prefix=prefix, separator=transport_options.get("sep", importing.SEPARATOR)
    )
    if empty := [name for name in only_queues if importer.size([name]) <= importer.size([])]:
        _warn_of_unknown_queues(empty, importer.queues())
    queues = only_queues or importer.queues()
    with output.progress("Importing", importer.size(queues)) as progress:
        importer.run(queues, progress, all_unacked=not only_queues)
    note = "" if owners else "That is in the form for robin.integrations.celery. For the real Celery, give -A."
    _show_moved(f"from {source.topology.address}", importer.report.moved, importer.report.left, dry_run, as_json, note)
    return 1 if importer.report.left else 0


def _show_moved(
    place: str,
    moved: Counter[str],
    left: Sequence[Mapping[str, Any]],
    dry_run: bool,
    as_json: bool,
    note: str,
    **more_fields: int,
) -> None:
    if as_json:
        output.show_json({"moved": moved, "left": left, "dry_run": dry_run, **more_fields})
        return
    counts = ", ".join(f"{count:,} of {quoted(queue)}" for queue, count in sorted(moved.items()))
    total = f"{'Would move' if dry_run else 'Moved'} {counted(moved.total(), 'message')} {place}"
    click.echo(f"{total}: {counts}." if counts else f"{total}.")
    if left:
        click.echo(f"{len(left):,} stay where they are:")
        output.show_table(["Key", "Task", "Id", "Why"], ([str(cell or "") for cell in row.values()] for row in left))
    if note:
        click.echo(note)
