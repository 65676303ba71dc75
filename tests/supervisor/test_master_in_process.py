"""The master's loop and its set of children, with stand-ins for forks, signals and the exit."""

import errno
import os
import selectors
import signal
import socket
from dataclasses import replace
from types import SimpleNamespace

import orjson
import pytest

from robin.config import Config
from robin.config.loading import ExternalSettings
from robin.supervisor import actions, events, master, reexec
from robin.supervisor.child import ChildProcess
from robin.supervisor.child_processes import ChildProcesses
from robin.supervisor.configuring import MasterSettings
from robin.supervisor.control import ScaleRequest
from robin.supervisor.deadlines import DeadlineTable
from robin.supervisor.forking import Forker
from robin.supervisor.handover import Handover
from robin.supervisor.loaded_app import LoadedApp
from robin.supervisor.protocol import Message
from robin.supervisor.redis_tasks import EXTEND_HEARTBEAT, RECOVER_AFTER_CRASH, RedisTask
from robin.supervisor.settings import ChildLimits
from robin.system import platforms


class ForkerThatFails(Forker):
    def prepare(self):
        return []

    def fork(self, target):
        raise OSError(errno.EAGAIN, "Resource temporarily unavailable")


class NoSignals(socket.socket):
    """A socket on which nothing arrives."""

    def __init__(self, numbers):
        super().__init__(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.app_handlers = {}

    def read(self):
        return []

    def wake(self):
        pass

    reclaim = wake


def app_with(**settings):
    config = Config()
    for name, value in {"swarm_count": 1, "health_host": "127.0.0.1", **settings}.items():
        setattr(config, name, value)
    return LoadedApp(MasterSettings.of(config, "shop", 3), main=None)


def exit_with(status):
    raise SystemExit(status)


@pytest.fixture
def swarm(monkeypatch):
    for name, value in {"Signals": NoSignals, "Forker": ForkerThatFails, "exit_now": exit_with}.items():
        monkeypatch.setattr(master, name, value)
    monkeypatch.setattr(master, "os", SimpleNamespace(waitpid=lambda pid, flags: (0, 0), WNOHANG=os.WNOHANG))
    monkeypatch.setattr(platforms, "set_process_title", lambda title: None)
    made = master.Master(print, None)
    yield made
    for key in made._selector.get_map().values():
        key.fileobj.close()


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def boot_failure(swarm, app, capsys):
    external = ExternalSettings({}, None, None, True, ())
    with pytest.raises(SystemExit, match="1"):
        swarm.run(SimpleNamespace(configure=lambda: external, preload=lambda external: app))
    return capsys.readouterr().err


def test_a_swarm_that_cannot_fork_exits_and_says_why(swarm, capsys):
    assert "Can't fork: Resource temporarily unavailable." in boot_failure(swarm, app_with(), capsys)


def test_a_port_that_is_set_in_code_and_taken_stops_the_boot(swarm, taken_port, capsys):
    assert f"Can't listen on health port {taken_port}" in boot_failure(swarm, app_with(health_port=taken_port), capsys)


@pytest.fixture
def running(swarm):
    """Its fleet has one ready child, which has no process."""
    swarm._fleet.step(app_with().settings.loaded, 0)
    swarm._fleet.step(events.Ready(1), 0)
    return swarm


def test_a_port_that_is_taken_does_not_fail_a_restart(running, taken_port, caplog):
    running._on_app_loaded(app_with(health_port=taken_port))
    assert "The health port stays as it was. Can't listen" in caplog.text


@pytest.mark.parametrize("failing_step", ["preflight", "exec"])
def test_a_restart_fails_if_the_command_is_gone(running, tmp_path, failing_step):
    running._command = reexec.StartCommand([str(tmp_path / "robin")], str(tmp_path), {})
    running._fleet.step(events.Restart(), 0)
    if failing_step == "exec":
        running._fleet.step(events.PreflightDone(None), 0)
    running._perform(actions.Exec() if failing_step == "exec" else actions.Preflight())
    assert running._status().results["1"].startswith("Can't run the swarm's command again")


RECOVERY = RedisTask(RECOVER_AFTER_CRASH, {"identity": "host:1:a"}, ["1.1"], doubtful_tokens=["1.2"])
TASK_PID = 2**30  # no process has it


def start_task(swarm, task):
    swarm._forker.fork = lambda target: TASK_PID
    swarm._redis_tasks.add(task)
    swarm._redis_tasks.start(may_fork=True)


@pytest.mark.parametrize("wait_status", [signal.SIGKILL, 1 << 8])
def test_a_recovery_whose_process_is_killed_or_fails_is_tried_three_times(swarm, wait_status, caplog):
    start_task(swarm, RECOVERY)
    for failed_tries in (1, 2):
        swarm._on_process_exit(TASK_PID, wait_status)
        assert swarm._redis_tasks.waiting == [replace(RECOVERY, failed_tries=failed_tries)]
        swarm._redis_tasks.start(may_fork=True)
    swarm._on_process_exit(TASK_PID, wait_status)
    assert swarm._redis_tasks.waiting == []
    assert "The leader will put them back" in caplog.text


@pytest.mark.parametrize(
    ("task", "wait_status"), [(RECOVERY, 0), (RedisTask(EXTEND_HEARTBEAT, {}, []), signal.SIGKILL)]
)
def test_a_finished_recovery_or_a_mere_heartbeat_is_not_repeated(swarm, task, wait_status):
    start_task(swarm, task)
    swarm._on_process_exit(TASK_PID, wait_status)
    assert (swarm._redis_tasks.waiting, swarm._redis_tasks.pids) == ([], [])


def test_the_next_master_learns_which_recoveries_are_running(running):
    start_task(running, task := replace(RECOVERY, failed_tries=1))
    sent = orjson.dumps(running._make_handover().to_json())
    assert Handover.from_json(orjson.loads(sent)).redis_tasks.recoveries == {TASK_PID: task}


def test_an_exec_waits_for_the_other_actions_and_is_dropped_in_a_shutdown(running, monkeypatch):
    monkeypatch.setattr(reexec, "replace_process", lambda *arguments: pytest.fail("It was replaced."))
    running._actions.append(earlier := actions.StopFetching(1))
    running._perform(actions.Exec())
    assert list(running._actions) == [earlier, actions.Exec()]
    running._actions.clear()
    running._fleet.step(events.Stop(), 0)
    running._perform(actions.Exec())


def test_a_master_that_is_loading_code_takes_no_request_to_scale(swarm):
    swarm._scale(ScaleRequest("default", 2))
    assert (swarm._status().loading, swarm._status().last_scale_id) == (True, None)


@pytest.fixture
def family():
    """A master's set with one child. That has this process's PID, so a test must not have it signalled."""
    heard, (masters_end, childs_end) = [], socket.socketpair()
    child = ChildProcess(os.getpid(), 1, masters_end, DeadlineTable())
    with selectors.PollSelector() as selector, childs_end:
        children = ChildProcesses(selector, None, heard.append, lambda child_id: None, lambda pool: 2)
        children.add(1, child)

        def report(**status):
            childs_end.sendall(Message.STATUS.encode_line({"state": "running", **status}))
            selector.get_key(masters_end).data()
            return heard

        yield SimpleNamespace(children=children, child=child, report=report, childs_end=childs_end)
    child.close()


def test_a_report_of_hung_workers_reaches_the_fleet(family):
    assert events.Hung(1) in family.report(hung=True)


def test_a_child_that_does_not_know_its_job_limit_is_held_to_it(family):
    family.children.limits = ChildLimits(jobs=5)
    assert events.LimitExceeded(1, "it has run 7 jobs, and the limit is 5", "jobs") in family.report(finished=7)


def test_a_child_that_is_too_large_before_any_job_is_kept_with_one_warning(family, caplog):
    family.children.limits = ChildLimits(memory_mb=1)
    family.report()
    assert [*family.children.check_children(), *family.children.check_children()] == []
    assert caplog.text.count("before its first job") == 1


def test_a_child_that_is_draining_gets_a_nearer_deadline_without_a_second_term(family):
    family.child.sent_drain = True
    family.children.drain(1, 5.0, unhurried=False)
    assert b'"timeout":5.0' in family.childs_end.recv(999)


def test_an_action_for_a_child_that_has_exited_reaches_no_other(family):
    family.children.send_signal(2, signal.SIGTERM)
    family.children.stop_fetching(2)
    family.children.drain(2, None, unhurried=False)
    family.children.take_back_jobs(2)
    with pytest.raises(BlockingIOError):
        family.childs_end.recv(1, socket.MSG_DONTWAIT)
