"""However a forked copy leaves the app's code, it only exits."""

import textwrap

import pytest

from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("without_coverage")

FORKING = """
    import asyncio

    def fork(how):
        if pid := os.fork():
            mark("status", [how, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])])
        elif how == "raise":
            raise ValueError("in the copy")
        elif how != "return":
            sys.exit(how)
        return pid

    @app.job(name="sync")
    def sync(how):
        fork(how)

    @app.job(name="async")
    async def on_loop(how):
        fork(how)
"""
STATUSES = [["return", 0], ["raise", 1], [0, 0], [7, 7], ["a message", 1]]


def start(project, code=""):
    project.write(textwrap.dedent(FORKING) + textwrap.dedent(code))
    return project.run("-c", 1)


@pytest.mark.parametrize("middleware", [False, True])
def test_a_copy_of_a_job_exits_with_a_scripts_status_and_records_nothing(project, db, middleware):
    code = """
        @app.server_middleware
        def after(job):
            try:
                yield
            finally:
                mark("after")
    """
    server = start(project, code if middleware else "")
    for count, name in enumerate(("sync", "async"), 1):
        project.push_each(name, [how for how, _ in STATUSES])
        project.await_marks("status", 5 * count)
    server.stop()
    assert project.values("status") == STATUSES * 2
    assert (db.total("processed"), db.total("failed")) == (10, 0)
    assert [mark.pid for mark in project.marks("after")] == [server.pid] * 10 * middleware
    assert "ValueError: in the copy" in server.log


def test_a_copy_made_by_a_hook_a_middleware_or_a_handler_goes_no_further(project, db):
    code = """
        app.on("startup")(lambda: fork("return"))
        app.on_error(lambda error, context: fork(3))
        app.on_death(lambda payload, error: fork("raise"))

        @app.server_middleware
        def before(job):
            fork("return")
            yield

        @app.job(name="fails", retry=0)
        def fails():
            mark("ran")
            raise KeyError
    """
    server = start(project, code)
    project.push("fails")
    project.await_marks("status", 4)
    server.stop()
    assert project.values("status") == [["return", 0], ["return", 0], [3, 3], ["raise", 1]]
    assert (len(project.marks("ran")), len(db.members("dead"))) == (1, 1)


def test_a_copy_that_awaits_does_not_run_its_parents_other_tasks(project):
    code = """
        @app.job(name="neighbour")
        async def neighbour():
            mark("neighbour")
            parent = os.getpid()
            while not is_open("main") and os.getpid() == parent:
                await asyncio.sleep(0)
            mark("end")

        @app.job(name="awaits")
        async def awaits():
            if not fork("return"):
                await asyncio.sleep(0)
    """
    server = start(project, code)
    project.push("neighbour")
    project.await_marks("neighbour")
    project.push("awaits")
    assert project.await_marks("status")[0].value == ["return", 1]
    project.open()
    assert [mark.pid for mark in project.await_marks("end")] == [server.pid]


def test_a_copy_leaves_its_parents_slot_pushes_and_items_alone(project, db):
    code = """
        lock = app.limiter.concurrent("lock", 1, wait_timeout=0)

        @app.job(name="blocks")
        def blocks():
            with lock.within_limit():
                with app.together():
                    note.perform_async()
                    if not fork("return"):
                        return
                try:
                    lock.call(bool)
                except robin.OverLimit:
                    mark("still held")

        @app.job(name="items")
        class Items(robin.IterableJob):
            def build_iterator(self, *, cursor):
                return robin.iterate.sequence([1, 2], cursor=cursor)

            def each_iteration(self, item):
                mark("item", item)
                fork("return")
    """
    server = start(project, code)
    project.push("blocks")
    project.push("items")
    project.await_marks("note")
    until(lambda: db.total("processed") >= 3)
    server.stop()
    assert (len(project.marks("still held")), len(project.marks("note")), project.values("item")) == (1, 1, [1, 2])
