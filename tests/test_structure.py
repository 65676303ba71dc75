"""The shape of the source: a job's path stays short, the core names no feature, and no two classes share a name."""

import ast
import gc
import re
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

import robin
from tests.support.unmeasured import unmeasured
from tests.support.waiting import until

SOURCE = Path(robin.__file__).parent
CORE = ("client", "config", "data", "jobs", "lua", "model", "store", "supervisor", "system", "telemetry", "worker")
CORE += ("hooks.py", "logs.py")
# An app's code needs one static type for the options, and one for the settings. So these list the features' too.
LISTS_OF_FEATURES = {"jobs/options.py", "config/settings.py", "config/keywords.py", "config/encryption_keys.py"}
LISTS_OF_FEATURES |= {"system/prometheus.py"}  # it describes every metric, for a master that has loaded no feature
PROMISED_NAMES = {
    "data/entries.py": {"encrypted"},  # `Entry.encrypted`
    "data/stats.py": {"history"},  # `Stats.history`, the daily counts
    "config/connections.py": {"ciphers"},  # the TLS option
    "store/redis/tls.py": {"ciphers", "set_ciphers"},
}
FEATURE_WORDS = re.compile(
    r"(?<!fetch_)batch|(?<![a-z])bid(?![a-z])|cron|limiter|limited_count|unique|debounce|encrypt|cipher|(?<!stop)(?<!async)iteration"
    r"|keep_result|profil|history",
    re.IGNORECASE,
)


def names_in_python(path):
    """Every identifier, and every string that could be a field's name. Prose is left out."""
    for node in ast.walk(ast.parse(path.read_text())):
        for attribute in ("id", "attr", "name", "arg", "module", "value"):
            if isinstance(name := getattr(node, attribute, None), str) and re.fullmatch(r"[\w.]+", name):
                yield name


def names_in_lua(path):
    return re.findall(r"\w+", re.sub(r"--.*", "", path.read_text()))


@unmeasured
def features_named_in(path):
    names = names_in_python(path) if path.suffix == ".py" else names_in_lua(path)
    return set(filter(FEATURE_WORDS.search, names))


@pytest.mark.parametrize("package", CORE)
def test_the_core_names_no_feature(package):
    paths = [path for path in (SOURCE / package, *SOURCE.glob(f"{package}/**/*")) if path.suffix in (".py", ".lua")]
    files = {str(path.relative_to(SOURCE)): path for path in paths}
    found = {
        name: words
        for name, path in files.items()
        if name not in LISTS_OF_FEATURES and (words := features_named_in(path) - PROMISED_NAMES.get(name, set()))
    }
    assert (bool(files), found) == (True, {})


def test_the_search_for_features_finds_them_where_they_are():
    assert "bid" in features_named_in(SOURCE / "features/batches/feature.py")
    assert "unique_key" in features_named_in(SOURCE / "features/unique/lua/hooks.lua")


@unmeasured
def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text()) for path in SOURCE.rglob("*.py") if "integrations" not in path.parts)
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and name != "Key"] == []  # each feature has its `Key`


@pytest.mark.parametrize("package", ["cli", "doctor", "integrations", "testing", "web"])
def test_the_outer_layers_get_an_apps_parts_from_internals(package):
    private_read = re.compile(r"(?:app|robin)(?:\(\))?\._(?:client|store|parts|data|registry|hooks)\b")
    sources = {str(path.relative_to(SOURCE)): path.read_text() for path in (SOURCE / package).rglob("*.py")}
    found = {name: reads for name, source in sources.items() if (reads := private_read.findall(source))}
    assert (bool(sources), found) == (True, {})


@pytest.mark.parametrize("history_files", [set(), {"features/history/successes.py"}], ids=["no history", "history"])
def test_a_plain_jobs_path_from_push_to_acknowledgement_enters_twenty_files_at_most(
    app, db, serve, caplog, history_files
):
    if not history_files:
        app.config.history_max_jobs = 0
    caplog.set_level("INFO")  # so that the job has its two log lines, as it does by default
    job, files, tracing = app.job(lambda number: None, name="plain"), set(), False

    def trace(frame, event, argument):
        on_path = threading.current_thread().name.startswith(("MainThread", "robin-default", "robin-fetcher"))
        if tracing and on_path and event == "call" and frame.f_code.co_filename.startswith(str(SOURCE)):
            files.add(str(Path(frame.f_code.co_filename).relative_to(SOURCE)))

    gc.disable()  # a collection would run the finalizers of earlier tests' apps on these threads
    threading.setprofile(trace)
    sys.setprofile(trace)
    try:
        serve(app, fetch_timeout=600)
        for number in (1, 2):  # the first fills the caches
            tracing = number == 2
            job.perform_async(number)
            until(lambda: db.total("processed") == number)  # noqa: B023
    finally:
        tracing = False
        sys.setprofile(None)
        threading.setprofile(None)
        gc.enable()
    assert {"client/job.py", "worker/execute/executor.py", "store/inflight.py", "logs.py", *history_files} <= files
    files -= history_files
    # A push opens a second pooled connection if a service is using the first at that moment.
    files -= {f"store/redis/{name}.py" for name in ("connector", "credentials", "topology")}
    files -= {"system/fork_safety.py", "system/platforms.py"}
    assert len(files) <= 20, " ".join(sorted(files))


SYSTEM_MODULES = "(?:os|signal|socket|select|selectors|time|faulthandler|subprocess)"
PLATFORM_QUESTIONS = re.compile(
    rf"sys\.platform|os\.name\b|platform\.system|(?:has|get)attr\({SYSTEM_MODULES}, |['\"]/?(?:proc|sys)/"
    r"|(?:import|from) (?:fcntl|grp|msvcrt|pwd|resource|setproctitle|termios|tty)\b"
    r"|os\.(?:register_at_fork|memfd_create|sched_\w+|pidfd_open|eventfd|pipe2)|select\.(?:e?poll|kqueue)|[pP]ollSelector"
    r"|pthread_getcpuclockid|SO_PEERCRED|SO_(?:RCV|SND)TIMEO|TCP_KEEP"
)


@unmeasured
def test_one_module_knows_the_differences_between_systems():
    found = {
        str(path.relative_to(SOURCE)): questions
        for path in SOURCE.rglob("*.py")
        if (questions := PLATFORM_QUESTIONS.findall(ast.unparse(ast.parse(path.read_text()))))
    }
    assert found.pop("system/platforms.py")
    assert found == {}
