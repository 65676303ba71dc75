"""Loads the app as a swarm's master does, and notes what its import has done."""

import os
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from robin.app import Robin, internals
from robin.config import loading, pools
from robin.config.capsules import CapsuleSettings
from robin.config.loading import ExternalSettings
from robin.doctor.findings import Finding, fault, ok, skipped, warning
from robin.errors import RobinError
from robin.integrations.app_discovery import find_app, find_celery_app, has_app
from robin.model.text import class_name, message_of
from robin.model.wording import counted
from robin.supervisor.forking import Forker
from robin.system import platforms
from robin.worker import startup_checks
from robin.worker.pools import capsules_by_pool, configs_by_pool

if TYPE_CHECKING:
    from celery import Celery

NO_APP = skipped("There is no app here.", "Run this in the app's folder, or name the app with -r.")


@dataclass(frozen=True, slots=True)
class Deployment:
    """What is examined.

    Attributes:
        app: The user's app or, if `has_app` is false, one with no jobs and the settings from outside the code.
        capsules: The capsules of each pool, by the pool's name.
        fork_warnings: What a swarm's master would warn of after this import.
        setting_warnings: Probable mistakes in the environment and the config file.
        celery: The real Celery app that `app` serves, if there is one.
    """

    app: Robin
    has_app: bool
    capsules: Mapping[str, Sequence[CapsuleSettings]]
    fork_warnings: Sequence[str] = ()
    setting_warnings: Sequence[str] = ()
    celery: "Celery | None" = None

    @property
    def all_capsules(self) -> list[CapsuleSettings]:
        return [capsule for capsules in self.capsules.values() for capsule in capsules]


def load(settings: ExternalSettings) -> Deployment:
    """Import the app if there is one. This raises whatever its code raises."""
    if not has_app(settings):
        sys.path.append(os.getcwd())  # where the module of a `credential_provider` is likely to be
        with loading.applied(settings):
            app = Robin()
        return Deployment(app, False, _capsules_of(app), (), settings.warnings)
    forker = Forker() if platforms.CAN_FORK else None
    app = find_app(settings)
    capsules = _capsules_of(app)
    internals(app).hooks.fire_or_raise("loaded")
    startup_checks.check_jobs(internals(app))
    internals(app).store().pool.close()  # Robin's own connections are safe in a fork
    fork_warnings = forker.prepare() if forker else ()
    return Deployment(app, True, capsules, fork_warnings, settings.warnings, find_celery_app(settings))


def _capsules_of(app: Robin) -> dict[str, list[CapsuleSettings]]:
    pools.selected(vars(app.config))  # this refuses an unknown name in `only_pools`
    return capsules_by_pool(internals(app), configs_by_pool(app.config))


def failure_to_load(error: BaseException) -> Finding:
    """Report an error from `load`. The app's own messages and source lines may hold secrets, so neither is shown."""
    if isinstance(error, RobinError):
        return fault(message_of(error), "Correct that. The other checks need the app's settings, so none was made.")
    if isinstance(error, SyntaxError):
        place = f"{error.filename}:{error.lineno}"
    else:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((each for each in reversed(frames) if each.filename.startswith(os.getcwd())), frames[-1])
        place = f"{frame.filename}:{frame.lineno}"
    detail = f" ({message_of(error)})" if isinstance(error, ImportError) else ""
    return fault(
        f"Loading the app raised {class_name(type(error))}{detail} at {place}.",
        "Correct that: `robin run` shows the traceback. The other checks need the app's settings, so none was made.",
    )


def check_app(deployment: Deployment) -> Iterator[Finding]:
    """Report what was loaded, and probable mistakes in the settings."""
    app = deployment.app
    if deployment.has_app:
        yield ok(f"It loads, with {counted(len(app.jobs), 'job')}, in the environment {app.config.environment}.")
    else:
        yield NO_APP
    for message in deployment.setting_warnings:
        yield warning(message, "Correct it or remove it, since it has no effect.")


def check_fork(deployment: Deployment) -> Iterator[Finding]:
    """Report the threads and connections that the import made, and that a swarm's children won't have."""
    if not deployment.has_app:
        yield NO_APP
    elif not platforms.CAN_FORK:
        yield skipped("This system has no fork, so it runs no swarm.")
    elif not deployment.app.config.preload:
        yield ok("preload is off, so each child imports the app after its fork.")
    elif not deployment.fork_warnings:
        yield ok("The import leaves no thread or connection that a fork would break.")
    else:
        for text in deployment.fork_warnings:
            problem, _, remedy = text.rpartition(". ")  # each ends with a sentence of advice
            yield warning(f"{problem}.", remedy)
