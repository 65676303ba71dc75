from contextvars import ContextVar, copy_context
from uuid import UUID

import pytest

import robin


def within(variable, value, action):
    return copy_context().run(lambda: (variable.set(value), action())[1])


def test_a_variable_travels_to_its_job_and_that_jobs_pushes_and_no_further(app, serve):
    tenant, other = app.carry(ContextVar("tenant")), ContextVar("other")

    @app.job(name="read", keep_result=60)
    def read(then=None):
        seen = [tenant.get("unset"), other.get("unset"), then and later.perform_async().jid]
        tenant.set("left behind")
        return seen

    @app.job(name="later", keep_result=60)
    async def later():
        return tenant.get("unset")

    first = within(tenant, "acme", lambda: within(other, 1, lambda: read.perform_async(True)))
    rest = [read.perform_async(), read.perform_async(), later.perform_async()]
    serve(app, concurrency=1)
    *seen, jid = first.result(10)
    assert (seen, app.handle(jid).result(10)) == (["acme", "unset"], "acme")
    assert [each.result(10) for each in rest] == [["unset", "unset", None]] * 2 + ["unset"]


def test_dump_and_load_convert_it_and_other_middleware_sees_it(app):
    seen = []

    @app.server_middleware
    def earlier(job):
        seen.append((job.payload["context"], user.get()))
        yield

    user = app.carry(ContextVar("user"), dump=str, load=UUID)
    within(user, UUID(int=1), app.job(name="job")(lambda: None).perform_inline)
    assert seen == [({"user": str(UUID(int=1))}, UUID(int=1))]


def test_mistakes_are_named(app, db):
    user = app.carry(ContextVar("user"))
    with pytest.raises(robin.ArgumentError, match='the variable "user" is of type UUID'):
        within(user, UUID(int=1), lambda: app.push("job"))
    with pytest.raises(robin.ConfigError, match="Two carried"):
        app.carry(ContextVar("user"))
    with pytest.raises(robin.ConfigError, match="ContextVar"):
        app.carry("user")
    assert db.queued() == []
