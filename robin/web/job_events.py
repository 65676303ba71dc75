"""The latest of a job's events, for its page."""

import json

from robin.app import internals
from robin.features.history.events.encoding import HIDDEN
from robin.features.history.events.reader import EventReader
from robin.model.job_event import JobEvent
from robin.model.text import shorten, without_passwords
from robin.web.context import RouteContext
from robin.web.schema.jobs import EventRow

_MAX_EVENTS = 100
_MAX_TEXT_LENGTH = 500


def latest(context: RouteContext, jid: str) -> list[EventRow]:
    """Return the rows, newest first. The caller must have checked that the user may see the job."""
    data = internals(context.app).data.current().for_id(jid)
    events = EventReader(data, jid, None, keys=None).so_far(newest=_MAX_EVENTS)
    return [_row(event) for event in reversed(list(events))]


def _row(event: JobEvent) -> EventRow:
    if event.value is HIDDEN:
        return {"id": event.id, "kind": event.kind, "text": None}
    # Passwords are hidden before the text is cut, since one that was cut might not be recognized.
    text = without_passwords(json.dumps(event.value, ensure_ascii=False)[: _MAX_TEXT_LENGTH + 1000])
    return {"id": event.id, "kind": event.kind, "text": shorten(text, _MAX_TEXT_LENGTH)}
