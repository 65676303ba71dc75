import signal
import sys

import psutil

import robin
from tests.support.waiting import free_port, until
from tests.support.web import client_of


def test_init_and_dev_run_a_first_job_roll_on_a_save_and_keep_the_data(project):
    (project.folder / "jobs.py").unlink()
    url = project.env["ROBIN_REDIS_URL"] = f"redis://:p%22w@127.0.0.1:{free_port()}/0"
    assert "Wrote jobs.py" in project.call("init").output
    jobs = project.folder / "jobs.py"
    written = jobs.read_text()
    assert (project.call("init").output.count("Kept"), jobs.read_text()) == (2, written)

    dev = project.start("dev", "-c", 2, "--web-port", port := free_port())
    dev.await_log("The swarm is ready")
    assert "Started a private Redis" in dev.log
    with client_of(port) as web:
        assert web.get("/api/totals").json()["totals"]["processes"] == 1
    project.start("-c", "import jobs; jobs.greet.perform_async('world')", before=[sys.executable])
    dev.await_log("Hello, world!")
    jobs.write_text(written + "\nbroken(")
    dev.await_log("SyntaxError")
    jobs.write_text(written.replace("Hello", "Howdy"))
    dev.await_log("Rolling restart: done")
    client = robin.Robin(url)
    client.push("jobs.greet", ["again"])
    client.push("jobs.greet", ["later"], wait=3600)
    dev.await_log("Howdy, again!")

    family = psutil.Process(dev.pid).children(recursive=True)
    dev.signal(signal.SIGINT)
    assert dev.wait() == 0
    until(lambda: not any(each.is_running() for each in family))
    again = project.start("dev", "--web-port", 0)
    again.await_log("The swarm is ready")
    assert len(client.scheduled) == 1
    again.stop()


def test_dev_uses_a_redis_that_answers_and_starts_none_that_it_could_not_match(project, redis_server):
    dev = project.start("dev", "--web-port", redis_server.port)
    dev.await_log("The swarm is ready")
    dev.await_log("Choose another with --web-port")
    dev.stop()
    refused = project.call("dev", env={"ROBIN_REDIS_URL": f"rediss://127.0.0.1:{free_port()}"})
    assert (refused.status, "starts only a plain one" in refused.output) == (1, True)
    assert (project.call("dev", "--nonsense").status, (project.folder / ".robin").exists()) == (2, False)
