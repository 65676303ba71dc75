import json
import signal
import socket
from contextlib import ExitStack

import pytest

from tests.support.project import probe
from tests.support.waiting import free_port, until

BOTH = pytest.mark.parametrize("command", ["run", "swarm"])


@pytest.fixture
def port():
    return free_port(3)


def start(project, command, port, **env):
    process = project.start(command, "--health-port", port, env={"ROBIN_SWARM_COUNT": "2", **env})
    until(lambda: (probe(port)[1] or {}).get("state") == "running")
    return process


def statuses(port):
    return [probe(port, path)[0] for path in ("/", "/ready", "/live")]


@BOTH
def test_a_server_is_live_while_it_imports_and_stops_and_ready_only_between(project, port, command):
    project.write("wait_at('import')", swarm_count=1)
    project.push("gated")
    process = project.start(command, "--health-port", port)
    assert until(lambda: probe(port, "/live")[0]) == 200
    assert statuses(port) == [503, 503, 200]
    project.open("import")
    until(lambda: statuses(port) == [200, 200, 200] and project.marks("start"))
    process.signal(signal.SIGTERM)
    until(lambda: statuses(port) == [503, 503, 200])
    assert probe(port)[1]["state"] == "stopping"


@BOTH
def test_an_outage_makes_a_server_unready_and_leaves_it_live(project, own_redis, port, command):
    server = own_redis()
    start(project, command, port, ROBIN_REDIS_URL=server.url)
    server.stop()
    until(lambda: statuses(port) == [503, 503, 200])
    server.start()
    until(lambda: statuses(port) == [200, 200, 200])


@pytest.mark.quick
def test_each_child_has_a_port_of_its_own(project, port):
    swarm = project.swarm(2, "--health-port", port)
    reports = [probe(port + number)[1]["children"] for number in (1, 2)]
    assert [[child["number"] for child in report] for report in reports] == [[1], [2]]
    assert {report[0]["pid"] for report in reports} == swarm.children(2)
    assert probe(port)[1]["pid"] == swarm.pid


@BOTH
def test_silent_slow_and_wrong_clients_hold_up_nobody(project, port, command):
    process = start(project, command, port)
    with ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(200)]
        clients[-1].send(b"GET /live HT")
        clients[-2].send(b"\x00\xff\r\n\r\n")
        clients[-3].send(b"POST / HTTP/1.1\r\n\r\n")
        clients[-4].send(b"GET /" + b"a" * 20_000)
        assert probe(port, "/live?verbose=1")[0] == 200
        assert probe(port, "/other")[0] == 404
        clients[-1].send(b"TP/1.1\r\n\r\n")
        assert [client.recv(12)[-3:] for client in clients[-4:]] == [b"400", b"405", b"400", b"200"]
        process.stop()


@BOTH
def test_a_taken_port_is_a_boot_error(project, port, command):
    with socket.create_server(("127.0.0.1", port)):
        result = project.call(command, "--health-port", port)
    assert result.status == 1
    assert result.output.startswith(f"Error: Can't listen on health port {port}: Address already in use.")


def test_a_childs_taken_port_is_only_a_warning(project, port):
    with socket.create_server(("127.0.0.1", port + 1)):
        swarm = project.swarm(2, "--health-port", port)
    assert "Child 1 has no health port of its own" in swarm.log
    assert probe(port + 2)[0] == 200


def test_robin_health_answers_without_the_app(project, port):
    assert project.call("health").status == 2
    absent = project.call("health", "--health-port", port)
    assert (absent.status, "No server answers" in absent.output) == (1, True)

    project.push("gated")
    swarm = project.swarm(1, "--health-port", port)
    project.await_marks("start")
    project.write("raise RuntimeError")
    healthy = project.call("health", env={"ROBIN_HEALTH_PORT": str(port)})
    assert (healthy.status, json.loads(healthy.output)["ready"]) == (0, True)
    swarm.signal(signal.SIGTERM)
    assert [project.call("health", "--health-port", port, flag).status for flag in ("--ready", "--live")] == [1, 0]
