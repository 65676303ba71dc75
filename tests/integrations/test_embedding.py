"""Servers inside web servers."""

import asyncio
import re
import signal
import sys
from pathlib import Path

import pytest
from starlette.applications import Starlette

import robin
import robin.testing
from robin.integrations import gunicorn
from robin.integrations.asgi import lifespan
from tests.support.jobs import recording
from tests.support.waiting import free_port, until
from tests.support.web import client_of


@pytest.mark.quick
def test_a_fastapi_lifespan_runs_jobs_and_lets_them_finish(project, db):
    project.write("""
        from fastapi import FastAPI
        from robin.integrations.asgi import lifespan

        api = FastAPI(lifespan=lifespan(app, concurrency=2))

        @api.post("/")
        async def push():
            await gated.aio.perform_async()
    """)
    server = project.start("-m", "uvicorn", "jobs:api", "--port", port := free_port(), before=[sys.executable])
    with client_of(port) as web:
        web.post("/")
    assert project.await_marks("start")[0].pid == server.pid
    server.signal(signal.SIGTERM)
    server.await_log("Waiting for application shutdown")
    project.open()
    server.wait()
    assert (len(project.marks("end")), db.total("processed"), db.scard("robin:processes")) == (1, 1, 0)


def test_a_web_server_starts_while_redis_is_away_and_works_once_it_is_back(own_redis, caplog):
    redis = own_redis()
    redis.stop()
    app = robin.Robin(redis.url)
    job, ran = recording(app)
    web = Starlette(lifespan=lifespan(app))

    async def main():
        async with web.router.lifespan_context(web):
            redis.start()
            job.perform_async(1)
            until(lambda: ran)

    asyncio.run(main())
    assert ("will start once Redis answers" in caplog.text, app.processes) == (True, [])


def test_in_a_test_mode_no_embedded_server_takes_the_jobs():
    app = robin.Robin()
    job, ran = recording(app)

    async def main():
        async with app.embed():
            job.perform_async(1)
            assert app.processes == []

    with robin.testing.fake(app) as jobs:
        asyncio.run(main())
        assert (len(jobs.of(job)), ran) == (1, [])


@pytest.mark.parametrize("flags", [["--graceful-timeout", "20"], ["--preload", "-k", "gthread"]])
def test_each_gunicorn_worker_has_a_server_that_stops_gracefully(project, db, flags):
    project.write("""
        import flask
        web = flask.Flask(__name__)
        app.on("fork")(lambda: mark("fork"))
    """)
    project.file(
        "gunicorn.conf.py",
        """
        from robin.integrations.gunicorn import hooks
        post_worker_init, worker_exit = hooks("jobs:app", concurrency=1)
        """,
    )
    where = ["-b", f"unix:{project.folder}/web", "-w", 2]
    home = {"HOME": str(project.folder), "XDG_RUNTIME_DIR": str(project.folder)}
    master = project.start("-m", "gunicorn", "jobs:web", *where, *flags, before=[sys.executable], env=home)
    project.push_each("gated", [1, 2, 3])
    assert len({mark.pid for mark in project.await_marks("start", 2)} - {master.pid}) == 2
    master.signal(signal.SIGTERM)
    until(lambda: [each.state for each in project.client.processes] == ["stopping"] * 2)
    project.open()
    assert master.wait() == 0
    assert (len(project.marks("end")), len(db.queued()), db.scard("robin:processes")) == (2, 1, 0)
    warned = "graceful_timeout is 20 s, and Robin may need 28 s" in master.log
    assert (warned, len(project.marks("fork"))) == ((False, 2) if "--preload" in flags else (True, 0))


def test_a_wrong_setting_for_gunicorn_is_refused_as_its_config_is_read():
    with pytest.raises(robin.ConfigError, match="concurrency"):
        gunicorn.hooks(concurency=2)


def test_the_manuals_flask_recipe_gives_each_job_an_app_context(app, serve):
    import flask

    page = (Path(__file__).parents[2] / "docs/frameworks.md").read_text()
    web, ended = flask.Flask("shop"), []
    web.teardown_appcontext(ended.append)
    exec(re.search("## Flask.*?```python\n(.*?)```", page, re.DOTALL)[1], {"app": app, "web": web})

    @app.job(name="name", keep_result=60)
    def name():
        return [flask.current_app.name, flask.g.setdefault("job", robin.current_job().jid)]

    serve(app, concurrency=1)
    handles = [name.perform_async() for _ in range(2)]
    assert ([each.result(10) for each in handles], len(ended)) == ([["shop", each.jid] for each in handles], 2)
