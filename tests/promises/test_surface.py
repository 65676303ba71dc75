"""The public interface is what `surface.txt` promises."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.promises.signatures import breaking_changes

HERE = Path(__file__).parent
PROMISED = (HERE / "surface.txt").read_text().splitlines()


def promised_names(kind):
    return {line.split()[1] for line in PROMISED if line.startswith(f"{kind} ")}


PUSH_OPTIONS = promised_names("option")
COMMON_OPTIONS = PUSH_OPTIONS - {"wait", "at", "shard", "profile"}
LIMITER_OPTIONS = {"wait_timeout", "policy", "reschedule", "backoff", "ttl", "shard"}

# What each function's `**kwargs` accepts, so that it may be replaced by named parameters. A function that no pattern
# matches is taken to accept any name, and must keep its `**kwargs`.
KEYWORDS = {
    r"robin\.Robin\.__init__": promised_names("setting"),
    r"robin\.(Robin|Jobs)\.job": COMMON_OPTIONS | {"name", "aliases", "cron", "tz"},
    r"robin\.Jobs\.__init__|robin\.(Robin|Jobs)\.remote": COMMON_OPTIONS,
    r"robin\.(Job|AsyncJob|IterableJob)\.set|robin\.Robin\.push": PUSH_OPTIONS,
    r"app\.limiter\.\w+": LIMITER_OPTIONS,
}


def by_name(lines):
    """Maps each function's name to its signature, and each other line to None."""
    matches = {line: re.fullmatch(r"([\w.]+)(\(.*\))", line) for line in lines}
    return dict(match.groups() if match else (line, None) for line, match in matches.items())


def broken_promises(promised_lines, current_lines):
    current, problems = by_name(current_lines), []
    for name, signature in by_name(promised_lines).items():
        if name not in current or (signature is None) != (current[name] is None):
            problems.append(f"{name}: it is gone, or has changed")
        elif signature is not None:
            keywords = next((names for pattern, names in KEYWORDS.items() if re.fullmatch(pattern, name)), None)
            problems += [f"{name}: {change}" for change in breaking_changes(signature, current[name], keywords)]
    return problems


def not_yet_promised(promised_lines, current_lines):
    promised = by_name(promised_lines)
    return [name + (signature or "") for name, signature in by_name(current_lines).items() if name not in promised]


@pytest.fixture(scope="module")
def current():
    command = [sys.executable, "-m", "tests.promises.surface"]
    return subprocess.check_output(command, cwd=HERE.parents[1], text=True).splitlines()


def test_every_promised_name_signature_setting_flag_and_route_still_works(current):
    assert broken_promises(PROMISED, current) == [], "Programs depend on these."


def test_every_public_name_is_promised(current):
    assert not_yet_promised(PROMISED, current) == [], "To promise these, add them to surface.txt."


@pytest.mark.parametrize(
    ("promised", "now"),
    [
        ("robin.f(a)", "robin.g(a)"),
        ("robin.f(a)", "robin.f"),
        ("robin.f", "robin.f()"),
        ("robin.f(a)", "robin.f(a, b)"),
        ("setting queues = ()", "setting queues = ('default',)"),
        ("robin.Robin.job(self, **given)", "robin.Robin.job(self, *, queue='default')"),
    ],
)
def test_a_broken_promise_is_found(promised, now):
    assert len(broken_promises([promised], [now])) == 1


def test_a_limiter_may_spell_out_its_options():
    spelled_out = ", ".join(f"{name}=None" for name in LIMITER_OPTIONS)
    assert broken_promises(["app.limiter.leaky(self, **options)"], [f"app.limiter.leaky(self, *, {spelled_out})"]) == []


def test_a_new_name_must_be_promised_and_a_new_optional_parameter_need_not_be():
    assert not_yet_promised(["robin.f(a)"], ["robin.f(a, b=1)", "robin.g(c)", "robin.H"]) == ["robin.g(c)", "robin.H"]
