"""Finding the app, and what a server says when it can't start."""

import socket
import threading

import pytest

from tests.support.waiting import free_port, until

BOTH = pytest.mark.parametrize("command", [["run"], ["swarm", "-n", "2"]], ids=["run", "swarm"])


def only_message(result, status=1):
    assert result.status == status
    assert "Traceback" not in result.output
    [message] = [line for line in result.output.splitlines() if line.startswith("Error: ")]
    return message


@pytest.mark.parametrize(
    ("arguments", "env", "files"),
    [
        (["-r", "shop.work"], {}, {}),
        (["-r", "shop.work:app"], {}, {}),
        (["--require", "shop/work.py"], {}, {}),
        ([], {"ROBIN_APP": "shop.work"}, {}),
        ([], {}, {"pyproject.toml": "[tool.robin]\napp = 'shop.work'"}),
        (["-C", "own.yaml", "-e", "staging"], {}, {"own.yaml": "staging:\n  app: shop.work"}),
        (["-r", "site"], {}, {"site/tasks.py": "from shop.work import app"}),
    ],
)
def test_each_way_of_naming_the_app_finds_it(project, arguments, env, files):
    project.write(path="shop/work.py", release=2)
    for path, text in {"shop/__init__.py": "", **files}.items():
        project.file(path, text)
    project.push("note")
    project.start(*arguments, env={**env, **({"PYTHONPATH": str(project.folder)} if "site" in arguments else {})})
    assert project.await_marks("note")[0].release == 2


@BOTH
@pytest.mark.parametrize("code", ["{}['key']", "app.on('startup')(lambda: {}['key'])"])
def test_an_app_that_cannot_boot_gives_its_traceback_once_and_exits_with_1(project, db, command, code):
    project.write(code)
    project.push("note")
    result = project.call(*command)
    assert (result.status, result.output.count("KeyError: 'key'")) == (1, 1)
    assert 'jobs.py", line' in result.output
    assert "importlib" not in result.output
    assert len(db.queued()) == 1


@BOTH
@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["-r", "absent"], {}, 'there is no module "absent"'),
        (["-r", "absent.py"], {}, "there is no file"),
        (["-r", "jobs:other"], {}, 'has no app named "other". Use -r jobs:app'),
        (["-r", "json"], {}, "has no app"),
        (["-C", "absent.yml"], {}, "Can't read the config file"),
        ([], {"ROBIN_CONCURRENCY": "ten"}, "ROBIN_CONCURRENCY must be a whole number"),
        ([], {"ROBIN_REDIS_URL": "localhost"}, "must start with redis://"),
        ([], {"ROBIN_POOL_SIZE": "3"}, "10 workers need 12"),
    ],
)
def test_bad_input_gets_one_message(project, command, arguments, env, message):
    assert message in only_message(project.call(*command, *arguments, env=env))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--concurency", "3"], "--concurrency"),
        (["-c", "0"], "-c/--concurrency must be a whole number from 1 to 1,000"),
        (["-q", "mail", "-q", "mail,2"], 'Queue "mail" is listed twice'),
        (["swarm", "-n", "many"], "-n/--count must be"),
        (["swram"], "No such command"),
    ],
)
def test_wrong_use_exits_with_2(project, arguments, message):
    assert message in only_message(project.call(*arguments), 2)


@pytest.mark.parametrize("command", ["run", "swarm", "stats"])
def test_redis_being_down_is_named(project, command):
    port = free_port()
    result = project.call(command, env={"ROBIN_REDIS_URL": f"redis://:hunter2@127.0.0.1:{port}"})
    assert f"Can't reach Redis at redis://127.0.0.1:{port}/0: Connection refused" in only_message(result)
    assert "hunter2" not in result.output


@pytest.mark.parametrize("login", [":hunter3@", ""])
def test_a_wrong_or_missing_password_is_named(project, own_redis, login):
    server = own_redis(password="hunter2")
    result = project.call("swarm", env={"ROBIN_REDIS_URL": f"redis://{login}127.0.0.1:{server.port}"})
    assert "refused the login" in only_message(result)
    assert "hunter" not in result.output


def test_the_password_is_in_no_log_title_or_record(project, own_redis):
    server = own_redis(password="hunter2")
    project.write("@app.job(name='leaks')\ndef leaks(): raise OSError(app.config.url)")
    server.client.lpush("robin:queue:default", '{"class":"leaks"}')
    swarm = project.swarm(1, "-v", env={"ROBIN_REDIS_URL": server.url})
    swarm.await_log("retry job=leaks")
    [identity] = server.client.smembers("robin:processes")
    assert "hunter2" not in swarm.log + swarm.title + str(server.client.hgetall(b"robin:" + identity))
    assert "hunter2" not in until(lambda: server.client.members("retry"))[0]["error_message"]


def test_a_redis_that_is_too_old_is_refused(project):
    def pretend(listener):
        with listener.accept()[0] as connection:
            while request := connection.recv(4096):
                info = b"$20\r\nredis_version:6.0.16\r\n"
                connection.sendall(info if b"\r\nINFO\r\n" in request else b"+OK\r\n" * (request.count(b"\r\n*") + 1))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=pretend, args=[listener], daemon=True).start()
        result = project.call(env={"ROBIN_REDIS_URL": f"redis://127.0.0.1:{listener.getsockname()[1]}"})
    assert "is version 6.0.16, and Robin needs 6.2 or newer" in only_message(result)


def test_a_store_records_its_format_and_a_newer_one_is_refused(project, db):
    project.run().stop()
    assert db.get("robin:format") == b"1"
    db.set("robin:format", 2)
    assert "reads formats up to 1. Upgrade Robin." in only_message(project.call())


def test_an_eviction_policy_earns_one_warning(project, own_redis):
    server = own_redis("--maxmemory-policy", "allkeys-lru")
    assert project.swarm(2, env={"ROBIN_REDIS_URL": server.url}).log.count("Set it to noeviction") == 1


def test_configure_server_and_configure_client_each_run_on_their_own_side(project):
    project.write("""
        app.configure_server(lambda config: (mark("side", "server"), setattr(config, "concurrency", 3)))
        app.configure_client(lambda config: mark("side", "client"))
    """)
    project.python("jobs.py")
    assert "of 3 busy" in project.run().title
    assert project.values("side") == ["client", "server"]
