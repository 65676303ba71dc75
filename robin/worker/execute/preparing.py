"""What a job's fields ask for, before it runs and after."""

import logging
import math

from robin import errors
from robin.features.batches.status import BatchStatus
from robin.features.encryption import cipher
from robin.features.iterable import checkpoints
from robin.features.profiling import storage as profiles
from robin.features.unique.storage import start_run
from robin.logs import log
from robin.model.context import RunningJob
from robin.model.outcome import Outcome, Reschedule
from robin.model.payload import seconds_of
from robin.model.text import shorten
from robin.system import extras
from robin.telemetry.profiling import Sampling
from robin.worker.execute.outcomes import OutcomeBuilder
from robin.worker.execute.plan import ExecutionPlan
from robin.worker.state import ServerState

_LOCK_AGAIN_IN = 1.0


def prepare(
    state: ServerState, verdicts: OutcomeBuilder, known: ExecutionPlan, job: RunningJob, raw: bytes
) -> Outcome | None:
    """Do what its fields ask for before it runs. Returns its outcome if it is not to run."""
    payload = job.payload
    if "timed_out_at" in payload:
        ended = errors.Timeout("The job ran past its timeout, and its process was replaced to end it.")
        return verdicts.raised(known.definition, known.options, job, raw, ended)
    if "expires_at" in payload and state.now() > (seconds_of(payload["expires_at"]) or math.inf):
        return verdicts.expired(known.options, job)
    try:
        if "encrypted" in payload:
            job._decrypted = cipher.open_arguments(state.config.encryption_keys, payload)
        if known.iterable:
            job._position = checkpoints.position_in(job, known.options, state.config)
    except errors.DecryptionError as error:
        return verdicts.unreadable(known.options, job, raw, error)
    if "callback" in payload and "batch_status" in payload:
        job._batch_status = BatchStatus.of(payload["batch_status"], lambda: state.store)
    if payload.get("profile"):
        job._sampling = _sampling()
    if "unique_for" in payload and (payload.get("unique_until") == "start" or "expires_at" in payload):
        try:
            start_run(state.store, payload)
        except errors.StoreError as error:
            state.outage.failed(error)
            return Reschedule(raw, _LOCK_AGAIN_IN)  # it must not run with its lock in the wrong state
    return None


def keep_profile(state: ServerState, job: RunningJob, sampling: Sampling, *, failed: bool) -> None:
    if sampling.seconds is None:
        return log(logging.INFO, "This run was not profiled, as another in this process was.")
    label = given if isinstance(given := job.payload.get("profile"), str) else ""
    about = {"name": job.name, "label": shorten(label, 500), "seconds": sampling.seconds, "failed": failed}
    try:
        return profiles.save(state.store, job.jid, about, sampling.packed())
    except errors.StoreError as error:
        return log(logging.WARNING, f"This run's profile is lost. {error}")


def _sampling() -> Sampling | None:
    try:
        extras.require("profile", "pyinstrument", by="This run is not profiled: that")
    except errors.MissingExtra as error:
        log(logging.WARNING, str(error))
        return None
    return Sampling()
