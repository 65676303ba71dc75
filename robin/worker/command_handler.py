"""Carries out the remote commands that a server receives. `services/remote_commands.py` waits for them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from robin import events
from robin.config import capsules
from robin.errors import ConfigError
from robin.jobs.feature import FeatureService
from robin.logs import log
from robin.model.text import quoted, unknown_name_message
from robin.worker import startup_checks
from robin.worker.capsule import Capsule
from robin.worker.execute.cancelling import CancelInterrupter
from robin.worker.services.swarm_link import SwarmLink
from robin.worker.state import ServerState


@dataclass(frozen=True, slots=True)
class CommandHandler:
    """Passes each command to the part of the server that it concerns.

    Attributes:
        state: The server's state.
        capsules: The capsules, which a command may resize.
        interrupter: Interrupts a job that has been cancelled.
        swarm_link: Takes requests to scale a pool. Only a swarm's child has it.
        feature_services: Are offered each command that the core does not know.
        quiet: Makes the server take no more jobs.
        stop: Asks the server's owner to stop it.
        on_resize: Called after a capsule has been resized.
    """

    state: ServerState
    capsules: Sequence[Capsule]
    interrupter: CancelInterrupter
    swarm_link: SwarmLink | None
    feature_services: Sequence[FeatureService]
    quiet: Callable[[], object]
    stop: Callable[[], object]
    on_resize: Callable[[], object]

    def handle(self, command: str) -> str | None:
        """Carry out a remote command. If it is refused, return the reason."""
        match command.split():
            case ["TSTP"]:
                log(logging.INFO, "Got a remote command: quiet, taking no more jobs.")
                self.quiet()
            case ["TERM"]:
                self.stop()
            case ["RESIZE", count, name]:
                return _refusal_of("resize", lambda: self._resize(name, count))
            case ["INTERRUPT", _, *_]:
                self.interrupter.request(command.partition(" ")[2].encode())
            case ["SCALE", sent_at, count, pool] if link := self.swarm_link:
                return _refusal_of("scale", lambda: link.request_scale(sent_at, count, pool))
            case _:
                if not any(service.handle_command(command) for service in self.feature_services):
                    log(logging.WARNING, f"Ignored the unknown remote command {quoted(command)}.")
                    return "This process does not know that command."
        return None

    def _resize(self, name: str, count: str) -> None:
        concurrency = capsules.concurrency("The concurrency", count)
        by_name = {capsule.settings.name: capsule for capsule in self.capsules}
        if (capsule := by_name.get(name)) is None:
            raise ConfigError(unknown_name_message("capsule", name, by_name))
        if self.state.quiet.is_set():
            raise ConfigError("This process is quiet.")
        if self.state.config.isolated:
            raise ConfigError("This process is isolated, so it runs one job at a time.")
        other_threads = sum(other.thread_pool.max_size for other in self.capsules if other is not capsule)
        startup_checks.check_pool(self.state.config, other_threads + capsules.bounds(concurrency)[1])
        capsule.resize(concurrency)
        threads = "1 thread" if concurrency == 1 else f"{concurrency} threads"  # it may be a range
        log(logging.INFO, f"Got a remote command: capsule {quoted(name)} now has {threads}.")
        self.state.hooks.emit(events.WORKERS_RESIZED, capsule=name, concurrency=concurrency)
        self.on_resize()


def _refusal_of(verb: str, carry_out: Callable[[], None]) -> str | None:
    """Carry out a remote command. If it is not valid, log that and return the reason."""
    try:
        carry_out()
    except ConfigError as error:
        log(logging.WARNING, f"Refused a remote command to {verb}. {error}")
        return str(error)
    return None
