import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import Literal, TypedDict

import pytest

import robin
from robin.config import Config
from robin.config.keywords import Settings, settings_help
from robin.config.settings import check_setting
from robin.model.docstrings import describe_keywords


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("url", " redis://a\n", "redis://a"),
        *(("strict_args", *pair) for pair in [(" Warn", "warn"), ("RAISE", True), ("true", True), (0, False)]),
        ("job_defaults", {"retry": 1}, {"retry": 1}),
        ("shards", {1: "redis://a", "b": {"key_prefix": "b"}}, {"1": {"url": "redis://a"}, "b": {"key_prefix": "b"}}),
        *(("reliable_push", *pair) for pair in [("1", True), (1, 1), ("50", 50), ("no", False)]),
        *(("jid_index", *pair) for pair in [(True, 604_800.0), ("false", False), (60, 60.0)]),
        *(("drain_timeout", *pair) for pair in [(" Auto", "auto"), (None, "none"), ("0", 0.0)]),
        *(("max_draining", *pair) for pair in [(" Auto", "auto"), ("1", 1), (1000, 1000)]),
        *(("swarm_count", *pair) for pair in [("1", 1), (1000, 1000), ("2.0", 2.0), (0.01, 0.01), (100.0, 100.0)]),
    ],
)
def test_a_setting_has_one_form(name, given, expected):
    found = check_setting(name, given)
    assert (found, isinstance(found, float), isinstance(found, bool)) == (
        expected,
        isinstance(expected, float),
        isinstance(expected, bool),
    )


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("url", 5, "url must be text such as redis://localhost:6379/0, not a int."),
        ("strict_args", "maybe", "strict_args must be true, \"warn\" or false, not 'maybe'."),
        ("job_defaults", [1], "job_defaults must be a mapping, not [1]."),
        ("shards", {"a": 1}, "shards must map each shard's name to its URL, or to its settings."),
        ("shards", ["a"], "shards must map"),
        ("shards", {"a b": "redis://a"}, "A shard's name must be"),
        ("reliable_push", "many", "reliable_push must be"),
        ("drain_timeout", -1, 'drain_timeout must be 0 seconds or more, "none" or "auto", not -1.'),
        *(("max_draining", each, "max_draining must be") for each in (0, 1001)),
        ("pools", ["video"], "pools must"),
        ("jid_index", "soon", "jid_index must be"),
        *(("swarm_count", each, "swarm_count must be") for each in (0, 1001)),
        *(("swarm_count", each, "swarm_count, as processes for each core, must") for each in ("1,5", 100.5, 1e-05)),
        ("timeout", 5, 'Unknown setting "timeout". Did you mean "shutdown_timeout", or timeout in job_defaults?'),
        ("concurency", 5, 'Unknown setting "concurency". Did you mean "concurrency"?'),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, given, message):
    with pytest.raises(robin.ConfigError, match=f"^{re.escape(message)}"):
        check_setting(name, given)


def test_an_error_names_the_flag_that_a_setting_came_from():
    with pytest.raises(robin.ConfigError, match=r"^-t must be"):
        check_setting("shutdown_timeout", "soon", "-t")


def test_a_pinned_setting_outlasts_code_and_copies_and_only_the_original_is_watched():
    config, changes = Config(), []
    config.pin({"concurrency": "3"})
    config.watch(changes.append)
    config.concurrency, config.tag = 5, "first"
    copy = config.copy()
    copy.concurrency, copy.tag = 6, "second"
    assert (config.concurrency, copy.concurrency, config.tag, copy.tag, changes) == (3, 3, "first", "second", ["tag"])


@pytest.mark.parametrize(("options", "concurrency"), [({}, 5), ({"keep_earlier": True}, 3)])
def test_a_second_pin_unpins_the_first_unless_it_keeps_it(options, concurrency):
    config = Config()
    config.pin({"concurrency": 3})
    config.pin({"tag": "pinned"}, **options)
    config.concurrency, config.tag = 5, "assigned"
    assert (config.concurrency, config.tag) == (concurrency, "pinned")


def test_the_typed_keywords_are_every_setting_but_the_url():
    assert ["url", *Settings.__annotations__] == [setting.name for setting in fields(Config)]


def test_the_help_gives_every_setting_a_type_a_default_and_a_description():
    lines = settings_help().splitlines()
    assert [line.split()[0] for line in lines] == list(Settings.__annotations__)
    assert [line for line in lines if not re.fullmatch(r"    \w+ \(.+, default .+\): .+\.", line)] == []
    assert "    read_timeout (float | timedelta, default 5.0): How long to wait for a reply from Redis." in lines


def test_the_help_survives_the_removal_of_docstrings():
    program = "from robin.config.keywords import settings_help; print(settings_help())"
    root = Path(robin.__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-B", "-OO", "-c", program], cwd=root, text=True)
    assert "    concurrency (int | str, default 10)" in printed.splitlines()


def test_keywords_are_described_from_the_attributes_section_alone():
    class Keywords(TypedDict):
        """A summary.

        Attributes:
            mode: The first line,
                and: the second.

        Example:
            sizes: Not a description.
        """

        mode: Literal["a.b"] | None
        sizes: tuple[int, ...]
        later: "Config"

    assert describe_keywords(Keywords, Keywords.__doc__, {"mode": None}).splitlines() == [
        "    mode (Literal['a.b'] | None, default None): The first line, and: the second.",
        "    sizes (tuple[int, ...])",
        "    later (Config)",
    ]


def test_job_defaults_that_are_refused_leave_the_earlier_ones_in_place():
    app = robin.Robin(job_defaults={"retry": 1})
    with pytest.raises(robin.ConfigError, match='Unknown option "retyr"'):
        app.config.job_defaults = {"retyr": 2}
    assert app.config.job_defaults == {"retry": 1}


def test_configs_are_equal_if_every_setting_is():
    config = Config(concurrency=3)
    assert (config == config.copy(), config == Config(), config == "text") == (True, False, False)
    assert config != Config(concurrency=3, url="redis://other")


def test_a_configs_repr_has_each_setting_that_is_not_secret():
    assert repr(Config(key_prefix="shop:")).startswith("Config(key_prefix='shop:', internal_key_prefix=None, ")
