"""The settings that a master acts on."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class FleetSettings:
    size: int = 0
    exit_timeout: float = 30.0  # of a TERM
    boot_timeout: float = 300.0
    stall_timeout: float = 300.0
    extend_heartbeat_after: float = 5.0
    timeout_grace: float = 2.0


@dataclass(frozen=True, slots=True)
class ChildLimits:
    memory_mb: int | None = None
    jobs: int | None = None
