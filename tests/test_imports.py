"""A process loads only the parts of Robin that it uses. A server that Robin starts loads them all, once."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import robin
from robin.jobs.feature import Feature, PayloadField

PUSHES = "import robin; robin.Robin(sys.argv[1]).job(lambda number: None, name='plain').perform_async(7)"
FEATURES_AT_PUSH = {"batches", "context_vars", "encryption", "groups", "idempotency", "results", "unique"}
SLOW_AND_UNUSED = {
    "asyncio",
    "ctypes",
    "difflib",
    "importlib.resources",
    "pkgutil",
    "psutil",
    "ssl",
    "tomllib",
    "zoneinfo",
}
# A module takes about 0.2% of the time to the first push, and a dataclass 0.4%. A `NamedTuple` takes a quarter of that.
MAX_MODULES, MAX_DATACLASSES = 172, 32
DATACLASSES = (
    "dataclasses = {f'dataclass:{each.__name__}' for name in list(sys.modules) if name.startswith('robin.')"
    " for each in vars(sys.modules[name]).values() if isinstance(each, type) and hasattr(each, '__dataclass_fields__')}"
)


def modules_after(code, *args):
    program = f"import sys; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program, *args], text=True).split())


def test_a_process_that_only_pushes_loads_only_what_a_push_needs(app, without_coverage):
    loaded = modules_after(f"{PUSHES}; {DATACLASSES}; print(*dataclasses)", app.config.url)
    assert loaded & {*SLOW_AND_UNUSED, "robin.worker.server", "robin.app.all_features"} == set()
    assert {name for name in loaded if name.startswith("robin.data.")} == {"robin.data.api", "robin.data.context"}
    source = Path(robin.__file__).parent.parent
    features = {
        name.split(".")[2]
        for name in loaded
        if name.startswith("robin.features.")
        and not name.endswith(".redis_keys")
        and not source.joinpath(*name.split(".")).is_dir()
    }
    assert features == FEATURES_AT_PUSH
    modules, dataclasses = (
        sorted(name for name in loaded if name.startswith(kind)) for kind in ("robin", "dataclass:")
    )
    assert len(modules) <= MAX_MODULES, modules
    assert 0 < len(dataclasses) <= MAX_DATACLASSES, dataclasses


def test_every_feature_that_takes_part_in_a_push_is_loaded_for_one_and_in_the_same_order(app):
    def takes_part(kind):
        methods = ("template_fields", "before_push", "placement")
        overrides = any(getattr(kind, name) is not getattr(Feature, name) for name in methods)
        return overrides or any(field.affects_push for field in kind.fields)

    features = app._client.features
    assert list(map(type, features.at_push)) == list(filter(takes_part, map(type, features.all)))


def test_a_feature_that_is_added_after_the_others_were_loaded_has_its_fields_seen(app):
    class Late(Feature):
        fields = (PayloadField("late", affects_run=True),)

    features = app._client.features
    earlier = features.run_fields
    features.add(Late())
    assert features.run_fields == earlier | {"late"}


def test_a_server_loads_everything_that_a_job_may_use_before_it_forks():
    loaded = modules_after("from robin.cli import serving; serving._import_what_jobs_may_use()")
    assert {"robin.data.metrics", "robin.features.batches.manager", "robin.iterate"} <= loaded
    assert {"robin.client.spreading", "robin.store.loop_pusher", "robin.worker.partitions.fetcher"} <= loaded
    assert {
        "robin.app.all_features",
        "robin.client.bulk",
        "robin.store.redis.tls",
        "ctypes",
        "pkgutil",
        "ssl",
    } <= loaded


def test_a_master_with_no_app_has_loaded_what_its_redis_tasks_use():
    loaded = modules_after("import robin.cli.errand")
    assert {"robin.store.redis.tls", "robin.store.partitions", "robin.store.other_partitions"} <= loaded


def test_a_command_loads_no_other_command():
    loaded = modules_after("from robin.cli.main import main; main.commands['health']")
    assert {name for name in loaded if name.startswith("robin.cli.commands.")} == {"robin.cli.commands.health"}


def test_each_public_name_is_at_run_time_what_a_type_checker_takes_it_for():
    imports = (
        node for node in ast.walk(ast.parse(Path(robin.__file__).read_text())) if isinstance(node, ast.ImportFrom)
    )
    modules = {alias.name: node.module for node in imports for alias in node.names}
    for name in robin.__all__:
        assert getattr(robin, name) is getattr(__import__(modules[name], fromlist=[name]), name)
    assert set(robin.__all__) <= set(dir(robin))


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="module 'robin' has no attribute 'Celery'"):
        robin.Celery  # noqa: B018
