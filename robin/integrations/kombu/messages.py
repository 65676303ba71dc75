"""Turns a Celery task message into a Robin job, and reads it back.

A job has the task's name, and the task id as its tag. Its jid is its own, because a retry reuses the task id. The rest
of the message is in the payload's field `kombu`, less whatever has its usual value:

- `headers` and `properties`, as in the message.
- `odd_headers`: as JSON text, the headers that a job can't hold, such as one with a lone surrogate or a huge integer.
- `embed`: the callbacks, chain and chord, as JSON text, which may nest deeper than a job can.
- `body`, `content-type` and `content-encoding`, only if the arguments can't be the job's own. That is so for any
  serializer but JSON, and for a sender who hid them with `argsrepr`. The job's arguments then only describe them.

Nothing here decodes a body that is not JSON.
"""

import ast
import base64
import json
from bisect import bisect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NoReturn, TypeAlias

import orjson
from celery.utils.saferepr import saferepr
from kombu import serialization
from kombu.transport.redis import PRIORITY_STEPS
from kombu.utils import json as kombu_json

from robin.app import Robin, internals
from robin.client.handle import Handle
from robin.errors import ArgumentError
from robin.jobs import options
from robin.jobs.plain_json import is_plain
from robin.model import validators
from robin.model.payload import Payload

Message: TypeAlias = Mapping[str, Any]
"""A message as kombu stores it in Redis: `body`, `content-type`, `content-encoding`, `headers` and `properties`."""

FIELD = "kombu"
JSON = "application/json"
_LINKS = ("callbacks", "errbacks", "chain", "chord")
_MAX_REPR = 1024  # Celery's default for `argsrepr_maxsize`
_BRACKETS = str.maketrans("", "", "()[], ")
_EMPTY: Mapping[str, Any] = {}


@dataclass(frozen=True, slots=True)
class TaskJob:
    """The job for one task message.

    Attributes:
        name: The task's name.
        task_id: The task's id.
        args: Its positional arguments, or their description.
        kwargs: Its keyword arguments, or their description.
        options: The push's options: the queue, and any priority, ETA and hard time limit.
        fields: What else the payload has.
    """

    name: str
    task_id: str
    args: list[Any]
    kwargs: dict[str, Any]
    options: Mapping[str, Any]
    fields: Payload

    def push(self, app: Robin, **overrides: Any) -> Handle[Any]:
        """Push it as any other job, so that a `together` block collects it. `overrides` are more push options."""
        client = internals(app).client
        template = client.template(self.name, options.check({**self.options, **overrides}, options.PUSH_OPTIONS))
        return client.push(template.with_fields(self.fields), self.args, self.kwargs)


def to_job(message: Message, queue: str, priority_steps: Sequence[int] = PRIORITY_STEPS) -> TaskJob | None:
    """Return the job for a message, or `None` if it is not a task's, such as a reply to a remote command.

    Raises:
        ArgumentError: It is a task's message, but its ETA or expiry is not a time.
        ConfigError: Its task's name is not one that a job can have.
    """
    if (message := _in_protocol_2(message)) is _EMPTY:
        return None
    headers, properties = message["headers"], message.get("properties") or {}
    name, task_id = validators.label("A task's name", headers["task"]), headers["id"]
    kept = _without(headers, _usual_headers(name, task_id), keep="id")
    stored: Payload = {"headers": kept}
    if given := _without(properties, _usual_properties(task_id, queue, properties.get("delivery_tag"))):
        given.pop("body_encoding", None)
        stored["properties"] = given

    if (plain := _plain_body(message)) is None:
        args, kwargs = described_arguments(headers)
        stored |= {key: message.get(key) for key in ("content-type", "content-encoding")}
        stored["body"] = base64.b64encode(_body_of(message)).decode()
    else:
        args, kwargs, embed = plain
        for header, usual in (("argsrepr", repr(tuple(args))), ("kwargsrepr", repr(kwargs))):
            if kept.get(header) == usual:
                del kept[header]
        if embed and (any(embed.values()) or embed.keys() - _LINKS):
            stored["embed"] = json.dumps(embed, separators=(",", ":"))
    if not is_plain(stored, 2**30):  # such as a datetime in a header
        stored = json.loads(kombu_json.dumps(stored))
        if odd := {name: value for name, value in stored["headers"].items() if not is_plain(value, 2**30)}:
            stored["headers"] = {name: value for name, value in stored["headers"].items() if name not in odd}
            stored["odd_headers"] = json.dumps(odd)

    fields: Payload = {"tags": [str(task_id)], FIELD: stored}
    if headers.get("expires"):
        fields["expires_at"] = int(_moment(headers, "expires").timestamp() * 1000)
    return TaskJob(name, task_id, args, kwargs, _push_options(headers, properties, queue, priority_steps), fields)


def task_id_of(payload: Payload) -> str | None:
    """Return the task id of a job that was made from a message, and `None` for any other job."""
    try:
        return str(payload[FIELD]["headers"]["id"])
    except (KeyError, TypeError):
        return None


def headers_of(payload: Payload) -> dict[str, Any]:
    """Return the headers of a job's message, with no need to decode its body.

    A job that was pushed by its task's name, and not by Celery, gets the usual ones, and its jid as its task id.
    """
    given = stored_headers(payload.get(FIELD, _EMPTY)) or {"id": payload.get("jid")}
    headers = _usual_headers(payload["class"], given["id"])
    headers["argsrepr"] = repr(tuple(payload["args"]))[:_MAX_REPR]
    headers["kwargsrepr"] = repr(payload["kwargs"])[:_MAX_REPR] if "kwargs" in payload else "{}"
    headers.update(given)
    if "expires_at" not in payload:  # an operator has retried it
        headers["expires"] = None
    return headers


def stored_headers(stored: Mapping[str, Any]) -> Any:
    """Return the headers in a payload's field `kombu`, which are those that don't have their usual values."""
    return stored["headers"] | json.loads(stored["odd_headers"]) if "odd_headers" in stored else stored.get("headers")


def properties_of(payload: Payload, task_id: str, queue: str) -> dict[str, Any]:
    """Return the properties of a job's message."""
    properties = _usual_properties(task_id, queue, payload.get("jid"))
    properties.update(payload.get(FIELD, _EMPTY).get("properties", _EMPTY))
    return properties


def to_message(payload: Payload, queue: str) -> dict[str, Any]:
    """Return the message that a job was made from, as Celery's own Redis transport would store it."""
    stored, headers = payload.get(FIELD, _EMPTY), headers_of(payload)
    body = stored["body"] if "body" in stored else base64.b64encode(json_body(payload).encode()).decode()
    return {
        "body": body,
        "content-type": stored.get("content-type", JSON),
        "content-encoding": stored.get("content-encoding", "utf-8"),
        "headers": headers,
        "properties": properties_of(payload, headers["id"], queue),
    }


def json_body(payload: Payload) -> str:
    """Return the body of a job whose arguments are its own."""
    embed = payload.get(FIELD, _EMPTY).get("embed") or json.dumps(dict.fromkeys(_LINKS))
    return f"[{kombu_json.dumps(payload['args'])}, {kombu_json.dumps(payload.get('kwargs', {}))}, {embed}]"


def described_arguments(headers: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Return what to show as a job's arguments, from the text with which the sender described them."""
    args_text, kwargs_text = str(headers.get("argsrepr") or "()"), str(headers.get("kwargsrepr") or "{}")
    args, kwargs = _literal(args_text), _literal(kwargs_text)
    if not isinstance(args, list):
        args = [_encodable(args_text)]
    return (args, kwargs) if isinstance(kwargs, dict) else ([*args, _encodable(kwargs_text)], {})


def has_own_json_decoder() -> bool:
    """Whether the app has replaced kombu's decoder for JSON, which must then be given each body as it was sent."""
    return serialization.registry._decoders.get(JSON) is not kombu_json.loads


def _usual_headers(name: str, task_id: str) -> dict[str, Any]:
    return {
        "lang": "py",
        "task": name,
        "id": task_id,
        "shadow": None,
        "eta": None,
        "expires": None,
        "group": None,
        "group_index": None,
        "retries": 0,
        "timelimit": [None, None],
        "root_id": task_id,
        "parent_id": None,
        "replaced_task_nesting": 0,
        "stamped_headers": None,
        "stamps": {},
    }


def _usual_properties(task_id: str, queue: str, delivery_tag: object) -> dict[str, Any]:
    return {
        "correlation_id": task_id,
        "reply_to": "",
        "delivery_mode": 2,
        "delivery_info": {"exchange": "", "routing_key": queue},
        "priority": 0,
        "body_encoding": "base64",
        "delivery_tag": delivery_tag,
    }


def _without(given: Mapping[str, Any], usual: Mapping[str, Any], keep: str = "") -> dict[str, Any]:
    return {name: value for name, value in given.items() if name == keep or usual.get(name, ...) != value}


def _push_options(
    headers: Mapping[str, Any], properties: Mapping[str, Any], queue: str, steps: Sequence[int]
) -> dict[str, Any]:
    push_options: dict[str, Any] = {"queue": queue}
    with suppress(TypeError, ValueError):
        # On Redis, Celery runs priority 0 first, and rounds the others down to a step.
        if step := steps[bisect(steps, min(max(int(properties.get("priority") or 0), 0), 9)) - 1]:
            push_options["priority"] = -step
    if headers.get("eta"):
        push_options["at"] = _moment(headers, "eta")
    if time_limit := (headers.get("timelimit") or [None])[0]:
        push_options["timeout"] = time_limit
    return push_options


def _moment(headers: Mapping[str, Any], name: str) -> datetime:
    """Read a time. One with no zone is in the time zone of the current Celery app, as for Celery's worker."""
    value = headers[name]
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise ArgumentError(f"The {name} of a task must be a time in ISO 8601, not {value!r:.100}.") from None
    if moment.tzinfo:
        return moment
    from celery import current_app

    return moment.replace(tzinfo=current_app.timezone if current_app.conf.timezone else UTC)


def _body_of(message: Message) -> bytes:
    body = message.get("body") or b""
    if (message.get("properties") or _EMPTY).get("body_encoding") == "base64":
        return base64.b64decode(body)
    return body.encode() if isinstance(body, str) else bytes(body)


def _json_of(message: Message) -> Any:
    """Return a message's body as plain values, or `None` if it is not JSON that this may read."""
    if message.get("content-type") != JSON or (message.get("headers") or _EMPTY).get("compression"):
        return None
    try:
        return json.loads(_body_of(message), parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        return None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


def _plain_body(message: Message) -> tuple[list[Any], dict[str, Any], dict[str, Any] | None] | None:
    """Return the args, kwargs and links, if a job can hold the arguments exactly and the sender did not hide them."""
    match None if has_own_json_decoder() else _json_of(message):
        case [list(args), dict(kwargs), dict() | None as embed] if is_plain([args, kwargs], 2**30):
            headers = message["headers"]
            if _describes(headers.get("argsrepr"), args) and _describes(headers.get("kwargsrepr"), kwargs):
                return args, kwargs, embed
    return None


def _describes(text: object, value: object) -> bool:
    """Whether `text` is what Celery writes for this value, allowing for tuples that have become lists."""
    if text is None:
        return True
    shape = str(text).translate(_BRACKETS)
    is_short = len(str(text)) < _MAX_REPR
    return (is_short and shape == repr(value).translate(_BRACKETS)) or shape == saferepr(value, _MAX_REPR).translate(
        _BRACKETS
    )


def _literal(text: str) -> object:
    """Return the plain value that a short repr stands for, or `None`."""
    try:
        return orjson.loads(orjson.dumps(ast.literal_eval(text))) if len(text) <= 2 * _MAX_REPR else None
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _in_protocol_2(message: Message) -> Message:
    """Return a task's message in Celery's protocol 2, or `_EMPTY` for any other message."""
    headers = message.get("headers") or _EMPTY
    if "task" in headers and "id" in headers:
        return message
    body = _json_of(message)
    if not (isinstance(body, dict) and {"task", "id", "args"} <= body.keys()):
        return _EMPTY
    args, kwargs = body.pop("args"), body.pop("kwargs", None) or {}
    embed = {name: body.pop(name, None) for name in _LINKS}
    body["group"] = body.pop("taskset", None) or body.get("group")
    body.pop("utc", None)
    return {
        **message,
        "body": json.dumps([args, kwargs, embed]),
        "headers": {**body, **headers},
        "properties": {**(message.get("properties") or _EMPTY), "body_encoding": None},
    }
