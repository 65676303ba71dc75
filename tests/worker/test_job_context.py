"""Each job starts from a copy of the context as it was at start-up."""

import contextvars
import decimal

import pytest

from tests.support.waiting import until


@pytest.mark.parametrize("digits", [12, decimal.DefaultContext.prec])
@pytest.mark.parametrize("middleware", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_job_sees_the_start_ups_variables_and_no_other_jobs(app, serve, is_async, middleware, digits):
    tenant, seen = contextvars.ContextVar("tenant"), []

    def look():
        seen.append((tenant.get(None), decimal.getcontext().prec))
        tenant.set("a job's")
        decimal.getcontext().prec = 3

    async def look_async():
        look()

    def start_up():
        tenant.set("start-up's")
        decimal.setcontext(decimal.Context(prec=digits))
        serve(app, concurrency=1)

    if middleware:
        app.server_middleware(lambda job: (yield))
    app.job(name="look")(look_async if is_async else look).perform_bulk([[]] * 3)
    contextvars.Context().run(start_up)
    until(lambda: len(seen) == 3)
    assert seen == [("start-up's", digits)] * 3


def test_what_a_handler_sets_reaches_no_job(app, db, serve):
    tenant, seen = contextvars.ContextVar("tenant"), []
    app.on_error(lambda error, context: tenant.set("error"))
    app.on_death(lambda payload, error: tenant.set("death"))
    app.job(name="fails", retry=0)(lambda: 1 / 0).perform_async()
    app.job(name="look")(lambda: seen.append(tenant.get(None))).perform_async()
    serve(app, concurrency=1)
    assert until(lambda: seen) == [None]
